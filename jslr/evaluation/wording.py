"""Results as text."""

from jslr.evaluation.accuracy import TOPS, Result

_REMARKS = {
    "queries_without_support": "queries count as wrong: their class has no support clip",
    "queries_without_hand": "queries count as wrong: no hand is seen in them",
    "classes_too_small": "classes have too few clips, and are left out",
}
_EXPOSURES = {
    "trained_on": "were trained on: the encoder saw the same recording, under some label",
    "with_twin": "are the same recording as a support clip (twins)",
    "by_training_signer": "are by a signer who is also in the training clips",
}
_NAMES = {"full": "full, leave-one-out", "kfold": "5-fold", "head": "classifier head"}


def with_interval(result: Result, top: int = 1) -> str:
    low, high = result[f"top{top}_interval"]
    return f"{result[f'top{top}']:.2%} ({low:.1%} to {high:.1%})"


def task(result: Result) -> str:
    other = f", support from other {result['disjoint']}s" if result.get("disjoint") else ""
    other += ", adapted metric" if result.get("metric") == "adapted" else ""
    if result["protocol"] == "episodic":
        return f"{result['way']}-way {result['shot']}-shot, {result['episodes']} episodes{other}"
    return (
        f"{_NAMES.get(result['protocol'], result['protocol'])}, {result['classes']} classes{other}"
    )


def remarks(result: Result) -> list[str]:
    lines = (
        [f"Support: {result['support']}, as {result['support_reason']}."]
        if "support" in result
        else []
    )
    lines += [f"{result[key]} {text}." for key, text in _REMARKS.items() if result.get(key)]
    for name, text in _EXPOSURES.items():
        if count := result[f"queries_{name}"]:
            rest = result["without"].get(name)
            score = (
                f"Without them, top-1 is {with_interval(rest)}"
                if rest
                else "No query is left without them"
            )
            lines.append(f"{count} of {result['queries']} queries {text}. {score}.")
    if "with_own_clip" in result:
        paper = with_interval(result["with_own_clip"])
        lines.append(f"With each clip in its own prototype, as in the RGB paper: top-1 {paper}.")
    if "folds" in result:
        lines.append(f"Over the folds: {result['fold_mean']:.2%} ± {result['fold_std']:.2%}.")
    return lines


def geometry(result: Result) -> list[str]:
    def listed(metrics: Result) -> str:
        names = (name for name in ("pcdr", "icdr", "prc") if name in metrics)
        return ", ".join(f"{name.upper()} {metrics[name]:.3f}" for name in names)

    if not listed(result):
        return []
    return [
        f"{listed(result)}, over the {result['geometry_clips']} clips whose sign has another in "
        "this split, each left out of its prototype."
    ]


def describe(result: Result) -> str:
    data = " (synthetic signs)" if result["synthetic"] else ""
    lines = [
        f"The {result['split']} split{data}, scored by the weights of step {result['step']}, "
        "with 95% intervals"
    ]
    for each in [result, *result.get("grid", [])[1:], *filter(None, [result.get("head")])]:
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
    lines += geometry(result)
    if pairs := [
        f"{pair['label']} / {pair['guess']} ({pair['count']})"
        for pair in result.get("confused", [])[:5]
    ]:
        lines.append(f"Most confused: {', '.join(pairs)}")
    return "\n".join(lines)
