"""A linear-Gaussian chain on a grid. Its means and variances are those of the Kalman smoother."""

import numpy as np
from scipy.stats import norm

import cliquebp as cb

# x[0] ~ N(0, 1);  x[t] = decay x[t - 1] + N(0, drift²);  readings[t] = x[t] + N(0, noise²)
decay, drift, noise = 0.9, 0.5, 0.7
readings = [0.4, 1.1, 0.7, 1.9, 1.2, -0.3, -0.9, 0.2]


def move(before, after):
    return norm.logpdf(after, decay * before, drift)


densities = [cb.Density([0], norm.logpdf, log=True)]
densities += [cb.Density([t - 1, t], move, log=True) for t in range(1, len(readings))]
densities += [cb.Density([t], norm(y, noise).logpdf, log=True) for t, y in enumerate(readings)]
model = cb.GridModel(dict.fromkeys(range(len(readings)), np.linspace(-6, 6, 121)), densities)

posterior = cb.LoopyBP(model).infer()
print(posterior.summary)
print("t  reading     mean  variance")
for t, y in enumerate(readings):
    print(f"{t}  {y:7.1f}  {posterior[t].mean():7.4f}  {posterior[t].variance():8.4f}")
