from efsync.work.units import Scan
from efsync.work.visit import Visit


def fill_new(visit: Visit, unit: Scan) -> Scan:
    return unit
