"""Results as text: for the terminal, and as Markdown."""

from tests.benchmarks.contenders import OURS

TIMES = "\N{MULTIPLICATION SIGN}"
VERDICTS = {True: "met", False: "missed", None: "not compared"}


def number(value):
    """Three significant digits, which is as many as a timing can bear."""
    rounded = float(f"{value:.3g}")
    if abs(rounded) >= 100 or rounded == 0:
        return f"{rounded:,.0f}"
    return f"{rounded:#.3g}" if abs(rounded) >= 0.1 else f"{rounded:.3f}"


def amount(value, unit):
    return f"{number(value)} {unit}".rstrip()


def plain(result):
    lines = []
    for comparison in result.comparisons:
        figure = comparison.figure
        target = f"  [{_target(comparison)}]" if figure.target else ""
        lines.append(f"  {figure.label}{target}")
        for contender in comparison.samples:
            median = amount(comparison.median(contender), figure.unit)
            spread = _spread(comparison, contender)
            ratio = "" if contender == OURS else f"ours is {_ratio(comparison, contender)}"
            lines.append(f"    {contender.name:<15}{median:>17}  {spread:<24}{ratio}".rstrip())
    return "\n".join(lines)


def markdown(results):
    """One table of the comparisons with peers, and one of the figures that are ours alone."""
    compared = [["Workload", "Figure", OURS.name, "Peer", "Peer's figure", "Ratio", "Target"]]
    alone = [["Workload", "Figure", OURS.name, "Target"]]
    for result in results:
        title = result.title
        for comparison in result.comparisons:
            lead = [title, comparison.figure.label, _cell(comparison, OURS)]
            target = comparison.figure.target
            if not comparison.peers:
                alone.append([*lead, _target(comparison) if target else ""])
            for peer in comparison.peers:
                verdict = _target(comparison) if target and comparison.rival in (peer, None) else ""
                theirs = [peer.name, _cell(comparison, peer), _ratio(comparison, peer)]
                compared.append([*lead, *theirs, verdict])
                lead = ["", "", ""]
            title = ""
    return "\n\n".join(_table(*rows) for rows in (compared, alone) if rows[1:])


def summary(results):
    verdicts = [
        (f"{result.title}: {comparison.figure.label}", comparison.met())
        for result in results
        for comparison in result.comparisons
        if comparison.met() is not None
    ]
    missed = [f"  missed: {name}" for name, met in verdicts if not met]
    return "\n".join([f"Targets met: {len(verdicts) - len(missed)} of {len(verdicts)}", *missed])


def _table(head, *rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _cell(comparison, contender):
    median = amount(comparison.median(contender), comparison.figure.unit)
    return f"{median} {_spread(comparison, contender)}".rstrip()


def _spread(comparison, contender):
    samples = comparison.samples[contender]
    return f"({number(min(samples))} to {number(max(samples))})" if samples[1:] else ""


def _ratio(comparison, peer):
    ratio = comparison.ratio(peer)
    return "n/a" if ratio is None else f"{number(ratio)} {TIMES}"


def _target(comparison):
    figure, target = comparison.figure, comparison.figure.target
    side = "at least" if figure.higher_is_better else "at most"
    unit = f"{TIMES} {comparison.rival.name}" if target.peer else figure.unit
    return f"{side} {round(target.bound, 2):,g} {unit}".rstrip() + f": {VERDICTS[comparison.met()]}"
