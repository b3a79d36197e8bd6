"""The rows and codes that the formulas, the compiled loop and the walls agree on."""

# A block of particles is an array with one column for each. These rows come first, and then
# d rows each of positions, positions before the step, and displacements by the drift.
FLAG = 0  # not zero if the step needs a closer look
CLOCK = 1  # the hazard that the particle can still survive
HAZARD = 2  # the hazard of the last step
POSITION = 3

# A probe has the value of `inside`, and then d rows each of points and of the gradient of
# `inside`, and then D: its diagonal, or all of it row by row.
LEVEL = 0
POINT = 1

# A Brownian bridge of variance v between gaps a and b touches the wall with probability
# exp(−2ab/v), which is neglected where ab > REACH·v.
REACH = 16.0
HUGE = 1e150  # a coordinate beyond this has blown up

EDGE = -1  # in place of an axis, for the curved wall
ABSORB, REINJECT, REFLECT, MIRROR = range(4)  # those that take particles come first
# At a fading wall the diffusivity across it falls to zero, like the gap or faster. At a
# singular one the drift across it grows like one over the gap.
REGULAR, FADING, SINGULAR = range(3)
FINISHED, REFILL, STOPPED, BLOWN_UP, NOISELESS = range(5)

# A cursor says how many particles a block has, and how far they have come.
SIZE, BORN, ALIVE, LEG, STEP, DONE, CULPRIT = range(7)
