"""pgmpy: every marginal of a Bayesian network, given some of its features."""

import job
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork


def marginals(k):
    sizes, tables, evidence = job.network(k)
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(sizes)
    for (*parents, child), table in tables.items():
        network.add_edges_from((parent, child) for parent in parents)
        rows = table.reshape(-1, sizes[child]).T
        cards = [sizes[parent] for parent in parents]
        network.add_cpds(TabularCPD(child, sizes[child], rows, parents or None, cards or None))
    engine = VariableElimination(network)
    hidden = (name for name in sizes if name not in evidence)
    return [p for n in hidden for p in engine.query([n], evidence, show_progress=False).values]


job.serve({"network": lambda k: (*job.timed(lambda: marginals(k), 3), 1)})
