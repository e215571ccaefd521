"""Drawing from a posterior. Nothing here knows what is being fitted.

`density` turns a Pyro prior and a log likelihood into one function of unconstrained vectors, and
`laplace` finds its modes and curvature. Each sampler (`importance`, `nuts`, `svi`) has a file,
takes such a density, and returns points. `samplers.sample` is the way in: it picks one by the
`settings`.
"""
