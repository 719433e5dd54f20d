"""Each feature through its own interface, at a usual size and at ten times that."""

from growth import clients, dev, requests
from growth.stage import compare

# These read the store, which takes a round trip there.
ON_POSTGRES = {clients.settling: 500, requests.duplicates: 300}


def measure(options):
    embedded = compare(options, "growth", clients.CASES | requests.CASES | {dev.passwordless: 50})
    return embedded + compare(options, "growth", ON_POSTGRES, is_on_postgres=True)
