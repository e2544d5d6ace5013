"""Results as text."""

from jslr.evaluation.accuracy import TOPS, Result

_REMARKS = {
    "queries_without_support": "queries count as wrong: their class has no support clip",
    "queries_with_twin": "queries are the same recording as a support clip (twins)",
    "classes_too_small": "classes have too few clips, and are left out",
}
_NAMES = {"full": "full, leave-one-out", "kfold": "5-fold", "head": "classifier head"}


def with_interval(result: Result, top: int = 1) -> str:
    low, high = result[f"top{top}_interval"]
    return f"{result[f'top{top}']:.2%} ({low:.1%} to {high:.1%})"


def task(result: Result) -> str:
    if result["protocol"] == "episodic":
        return f"{result['way']}-way {result['shot']}-shot, {result['episodes']} episodes"
    other = f", support from other {result['disjoint']}s" if result.get("disjoint") else ""
    return (
        f"{_NAMES.get(result['protocol'], result['protocol'])}, {result['classes']} classes{other}"
    )


def remarks(result: Result) -> list[str]:
    lines = [f"{result[key]} {text}." for key, text in _REMARKS.items() if result.get(key)]
    if "with_own_clip" in result:
        paper = with_interval(result["with_own_clip"])
        lines.append(f"With each clip in its own prototype, as in the RGB paper: top-1 {paper}.")
    if "folds" in result:
        lines.append(f"Over the folds: {result['fold_mean']:.2%} ± {result['fold_std']:.2%}.")
    return lines


def describe(result: Result) -> str:
    data = " (synthetic signs)" if result["synthetic"] else ""
    lines = [
        f"The {result['split']} split{data}, scored by the weights of step {result['step']}, "
        "with 95% intervals"
    ]
    for each in [*result.get("grid", [result]), *filter(None, [result.get("head")])]:
        lines.append(f"{task(each)}: {each['queries']} queries, chance {1 / each['classes']:.2%}")
        lines += [
            f"  top-{top:<2} {with_interval(each, top)}, "
            f"per class {each[f'top{top}_per_class']:.1%}"
            for top in TOPS
            if top == 1 or top < each["classes"]
        ]
        lines += [f"  {remark}" for remark in remarks(each)]
    lines += [
        f"{each['way']}-way {each['shot']}-shot was skipped. {each['reason']}"
        for each in result.get("skipped", [])
    ]
    if geometry := [
        f"{name.upper()} {result[name]:.3f}" for name in ("pcdr", "icdr", "prc") if name in result
    ]:
        lines.append(", ".join(geometry))
    if pairs := [
        f"{pair['label']} / {pair['guess']} ({pair['count']})"
        for pair in result.get("confused", [])[:5]
    ]:
        lines.append(f"Most confused: {', '.join(pairs)}")
    return "\n".join(lines)
