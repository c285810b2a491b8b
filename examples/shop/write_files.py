"""Writes what a shop has before it has a recommender: products.csv, and events.csv with past views and orders."""

import argparse
from pathlib import Path

# These stand in for your shop, and are not part of H2N's public API.
from h2n_service.demo.past import write_files
from h2n_service.demo.shop import Shop

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--visits", type=int, default=10_000, help="how many past visits to simulate")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_files(Shop(), arguments.folder, arguments.visits)
    print(f"Wrote products.csv and events.csv to {arguments.folder}.")
