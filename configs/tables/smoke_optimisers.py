# The smoke paper's Table 2. It states no dimension, population or number of iterations.

title = "Optimisers on test functions"
kind = "optimisers"
settings = dict(
    dimension=10,
    population=30,
    iterations=200,
    runs=30,
    paper={  # mean and standard deviation
        "sphere": dict(FOA=(1.27e-7, 8.61e-7), IMFOA=(6.51e-8, 4.69e-7), GMFOA=(6.31e-8, 4.18e-7)),
        "Rastrigin": dict(FOA=(3.71, 4.98), IMFOA=(2.96, 5.84), GMFOA=(2.61, 5.59)),
        "Schwefel 1.2": dict(
            FOA=(1.23e-7, 6.97e-7), IMFOA=(8.89e-8, 7.56e-7), GMFOA=(8.63e-8, 7.32e-7)
        ),
    },
)
