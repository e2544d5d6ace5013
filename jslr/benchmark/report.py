"""A benchmark's figures in words."""

from typing import Any


def spread(rates: dict[str, float]) -> str:
    return f"{rates['median']:.3g} ({rates['min']:.3g} to {rates['max']:.3g})"


def table_rows(figures: dict[str, Any]) -> dict[str, str]:
    matmul = f"{figures['matmul_flops'] / 1e12:.3g} TFLOP/s"
    cold, cached = figures["compile_cold_seconds"], figures["compile_cached_seconds"]
    return {
        "episodes/s, end to end": spread(figures["end_to_end"]),
        "episodes/s, device only": spread(figures["device_only"]),
        "episodes/s, loader alone": f"{figures['loader_alone']['median']:.0f}",
        "waiting on the loader": f"{figures['loader_wait']:.2%}",
        "useful work / matmul rate": f"{figures['useful_share']:.0%} of {matmul}",
        "fused kernels": ", ".join(figures["kernels"]) or "none",
        "chunks": str(figures["chunks"]),
        "rematerialised": "yes" if figures["rematerialise"] else "no",
        "peak memory": f"{figures['peak_bytes'] / 1e9:.1f} GB",
        "compile, cold / cached": f"{cold:.1f} / {cached:.1f} s",
        "clips embedded/s": f"{figures['embedded_per_second']:.0f}",
        "one clip": f"{figures['clip_seconds'] * 1e3:.1f} ms",
    }
