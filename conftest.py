"""Tests run side by side, without a screen, and find the programs installed beside Python."""

import os
import sys

os.environ.update(MPLBACKEND="Agg", OPENBLAS_NUM_THREADS="1", TQDM_DISABLE="1")
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
