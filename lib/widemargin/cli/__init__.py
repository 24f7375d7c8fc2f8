"""The commands. Their modules import NumPy, numba and Spark only inside ``run``, so that help is quick."""
