"""The thesis's tables 7.3 to 7.11 on another corpus, and which of their findings hold there."""

import argparse
from itertools import product
from pathlib import Path

from benchmarks.comparison import Run
from benchmarks.tables import print_header, print_row

FRONT_ENDS = ("lpcc", "mfcc", "plp")
RULES = ("average", "weighted", "logistic")
SINGLE = {"gmm": "GMM-UBM", "svm0": "SVM", "sklr0": "SKLR", "svm": "SVM-NAP", "sklr": "SKLR-NAP"}
FUSED = {"svm": "SVM-NAP", "sklr": "SKLR-NAP", "platt": "SVM-NAP after Platt"}
JOINED = ("frames", "vectors")


def additions() -> list[str]:
    """To the job `classic`, whose own fusion stays as it is."""
    settings = [f"systems.{kind}0.kind={kind}" for kind in ("svm", "sklr")]
    settings += [f"systems.{how}={{kind='svm', nap.rank=64, join='{how}'}}" for how in JOINED]
    for name, rule in product(FUSED, RULES):
        inputs = "systems=['svm'], inputs='platt'" if name == "platt" else f"systems=['{name}']"
        settings.append(f"fusions.{name}-{rule}={{kind='{rule}', {inputs}}}")
    return [*settings, "fusion.systems=['gmm', 'svm', 'sklr']"]


def each(system: str) -> list[str]:
    return [f"{system}-{front_end}" for front_end in FRONT_ENDS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/chapter7"))
    arguments = parser.parse_args()
    run = Run(Path("classic"), arguments.corpus, arguments.out, "run", *additions())

    rows = {
        f"{one}-{end}": f"{SINGLE[one]}, {end.upper()}" for one, end in product(SINGLE, FRONT_ENDS)
    }
    rows |= {how: f"SVM-NAP, joined {how}" for how in JOINED}
    rows |= {f"{one}-{rule}": f"{FUSED[one]}, {rule}" for one, rule in product(FUSED, RULES)}
    print_header("EER % (minDCF)", "dev", "eval, male", "eval, female", "eval", "Actual DCF")
    for system, label in (rows | {"fusion": "`fusion`, of all nine"}).items():
        dev, whole = (run.figures(name, system) for name in ("dev", "eval"))
        parts = [dev, *(whole["conditions"][f"gender = {one}"] for one in "mf"), whole]
        cells = [f"{100 * one['eer']:.2f} ({one['min_dcf_unnormalised']:.4f})" for one in parts]
        cells[0] += " *" * dev["trained_on_this_set"]
        print_row(label, *cells, f"{whole['act_dcf_unnormalised']:.4f}")

    best = min(each("svm"), key=lambda system: run.figures("dev", system)["eer"])
    changes = {
        "SVM instead of GMM-UBM": (each("svm0"), each("gmm")),
        "NAP": (each("svm") + each("sklr"), each("svm0") + each("sklr0")),
        "SKLR instead of SVM, with NAP": (each("sklr"), each("svm")),
        "The same, fused": (["sklr-logistic"], ["svm-logistic"]),
        f"Three front ends instead of dev's best ({best})": (["svm-logistic"], [best]),
        "Logistic regression instead of the average": (["svm-logistic"], ["svm-average"]),
        "Platt's calibration before it": (["platt-logistic"], ["svm-logistic"]),
    }
    print_header("Change on eval (95 % interval)", "EER %", "minDCF")
    for label, (systems, others) in changes.items():
        print_row(label, *(run.change(systems, run, others, one) for one in ("eer", "min_dcf")))


if __name__ == "__main__":
    main()
