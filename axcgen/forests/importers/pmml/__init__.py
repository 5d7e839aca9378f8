"""PMML trees, votes, averages and boosted model chains, evaluated as JPMML does."""

from axcgen.forests.importers.pmml.ensembles import read

__all__ = ["read"]
