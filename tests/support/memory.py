"""Channels, a wheel index and package facts that exist only in memory, for testing the solver with no I/O."""

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.version import Version

from conda_gpu.conda_api.solver import Unsolvable
from conda_gpu.model import Package
from conda_gpu.wheels import DistFile, Unresolvable


class Channels:
    """Its solver takes the newest record of each name that the specs and the pins allow, and never backtracks."""

    names = ("memory",)

    def __init__(self):
        self.records = []
        self.solves = 0

    def add(self, name, version, depends=()):
        url = f"https://example.org/memory/linux-64/{name}-{version}-cpython_0.conda"
        fields = {"name": name, "version": version, "build": "cpython_0", "build_number": 0, "depends": list(depends)}
        self.records.append(PackageRecord(**fields, channel="https://example.org/memory", subdir="linux-64", url=url))

    def prefetch(self, names):
        pass

    def matching(self, spec):
        return [record for record in self.records if MatchSpec(spec).match(record)]

    def solve(self, specs, pins, keep, *, explain):
        self.solves += 1
        chosen = []
        for name in dict.fromkeys(spec.name for spec in specs):
            limits = [spec for spec in (*specs, *pins) if spec.name == name]
            allowed = [record for record in self.matching(name) if all(limit.match(record) for limit in limits)]
            if not allowed:
                raise Unsolvable("The solver's own text.", [name])
            chosen.append(max(allowed, key=lambda record: (record in keep, Version(record.version))))
        return tuple(chosen)


class Wheels:
    """Every wheel suits every target. Its resolver takes the newest version that is allowed."""

    constraints = ()

    def __init__(self):
        self.requires = {}

    def add(self, name, version, requires=()):
        self.requires[name, Version(version)] = list(map(Requirement, requires))

    def prefetch(self, names):
        pass

    def has_own_index(self, name):
        return False

    def versions(self, name):
        return sorted((version for project, version in self.requires if project == name), reverse=True)

    def wheels(self, name, version, target, namesakes=False):
        filename = f"{name}-{version}-py3-none-any.whl"
        file = DistFile(name, version, filename, f"https://example.org/{filename}")
        return [file] if (name, version) in self.requires else []

    def sdists(self, name, version, target):
        return []

    def best_file(self, name, version, target):
        return next(iter(self.wheels(name, Version(str(version)), target)), None)

    def requirements(self, file):
        return self.requires[file.name, file.version]

    def resolve(self, target, wanted, *, constraints, provided, preferred):
        chosen = {}
        waiting = [each.requirement for each in wanted]
        for requirement in waiting:
            name = requirement.name
            if name in chosen or name in provided:
                continue
            limits = [each for each in (*waiting, *constraints) if each.name == name]
            allowed = [version for version in self.versions(name) if all(version in each.specifier for each in limits)]
            if not allowed:
                raise Unresolvable("The resolver's own text.", name)
            file = self.best_file(name, allowed[0], target)
            chosen[name] = Package(name, str(file.version), "pip", file.url)
            waiting += self.requirements(file)
        return tuple(chosen.values())
