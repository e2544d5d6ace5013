import importlib.util
import re

import pytest

from tests.helpers import ROOT, finish, start
from tools.bound import costs, h100
from tools.bound.hlo import Module

HAS_PLUGIN = any(importlib.util.find_spec(f"jax_cuda{number}_plugin") for number in (12, 13))
MATRIX = "bf16[4096,4096]{1,0}"
MATRIX_BYTES = 2 * 4096**2


def cost_of(*lines, computations="", header=""):
    """Of an entry computation whose parameters %a and %b are matrices."""
    lines = f"%a = {MATRIX} parameter(0)", f"%b = {MATRIX} parameter(1)", *lines
    body = "".join(f"  {line}\n" for line in lines)
    text = f"HloModule m{header}\n\n{computations}\nENTRY %main (a: x) -> y {{\n{body}}}\n"
    return sum(costs.by_source(Module(text)).values(), costs.Cost())


def computation(name, *lines):
    return f"%{name} (p: x) -> y {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def test_a_pass_reads_each_operand_once_and_a_tiny_one_costs_a_launch():
    cost = cost_of(f"%v = {MATRIX} bitcast(%a)", f"ROOT %y = {MATRIX} multiply(%v, %v)")
    assert (cost.kernels, cost.traffic, cost.flops) == (1, 2 * MATRIX_BYTES, 0)
    assert cost.seconds == 2 * MATRIX_BYTES / h100.MEMORY_RATE
    tiny = cost_of("%y = bf16[1,4]{1,0} slice(%a), slice={[0:1], [0:4]}")
    assert (tiny.traffic, tiny.seconds) == (16, h100.LAUNCH_SECONDS)


@pytest.mark.parametrize(
    ("dtype", "precision", "rate"),
    [("bf16", "DEFAULT", 790e12), ("f32", "DEFAULT", 390e12), ("f32", "HIGHEST", 60e12)],
)
def test_a_library_product_runs_at_the_rate_of_its_precision(dtype, precision, rate):
    cost = cost_of(
        f"%x = {dtype}[8192,4096]{{1,0}} parameter(2)",
        f"%y = ({dtype}[4096,4096]{{1,0}}, s8[0]{{0}}) custom-call(%x, %x), "
        'custom_call_target="__cublas$gemm", backend_config={"lhs_contracting_dimensions":["0"],'
        f'"operand_precision":["{precision}"]}}',
    )
    assert cost.flops == 2 * 8192 * 4096**2 and cost.seconds == cost.flops / rate


@pytest.mark.parametrize(
    ("target", "result", "operands"),
    [
        ("Forward", "8,50,32", "%x, %kernel"),
        ("BackwardInput", "8,100,16", "%grad, %kernel"),
        ("BackwardFilter", "32,5,16", "%x, %grad"),
    ],
)
def test_a_strided_convolution_and_its_gradients_cost_the_same(target, result, operands):
    cost = cost_of(
        "%x = bf16[8,100,16]{2,1,0} parameter(2)",
        "%kernel = bf16[32,5,16]{2,1,0} parameter(3)",
        "%grad = bf16[8,50,32]{2,1,0} parameter(4)",
        f"%y = (bf16[{result}]{{2,1,0}}, u8[0]{{0}}) custom-call({operands}), "
        f'dim_labels=b0f_o0i->b0f, custom_call_target="__cudnn$conv{target}"',
    )
    assert cost.flops == 2 * (8 * 50) * (32 * 5 * 16)


def test_a_fusion_counts_its_products_and_only_the_parts_that_it_touches():
    fused = computation(
        "fused",
        f"%p = {MATRIX} parameter(0)",
        f"%q = {MATRIX} parameter(1)",
        "%zero = s32[] constant(0)",
        "%part = bf16[8,64]{1,0} slice(%p), slice={[0:8], [0:64]}",
        "%square = bf16[8,8]{1,0} dot(%part, %part), lhs_contracting_dims={1}",
        f"ROOT %new = {MATRIX} dynamic-update-slice(%q, %square, %zero, %zero)",
    )
    cost = cost_of(f"%y = {MATRIX} fusion(%a, %b), kind=kLoop, calls=%fused", computations=fused)
    assert (cost.kernels, cost.flops, cost.traffic) == (1, 2 * 8 * 8 * 64, 2 * (8 * 64 + 8 * 8))


def test_a_loop_counts_each_trip_and_a_conditional_its_cheaper_branch():
    both = computation("copies", f"%p = {MATRIX} parameter(0)", f"ROOT %c = {MATRIX} copy(%p)")
    both += computation("keeps", f"ROOT %p = {MATRIX} parameter(0)")
    trips = 'backend_config={"known_trip_count":{"n":"5"}}'
    loop = cost_of(f"%y = {MATRIX} while(%a), body=%copies, {trips}", computations=both)
    assert (loop.kernels, loop.traffic) == (5, 10 * MATRIX_BYTES)
    choice = f"%y = {MATRIX} conditional(%a, %a, %b), branch_computations={{%copies, %keeps}}"
    assert cost_of(choice, computations=both).kernels == 0


def test_only_a_custom_kernel_counts_the_products_that_its_scope_declares():
    scope = 'metadata={op_name="jit(step)/transpose(jvp(unit))/flops=790000000000/call"}'
    cost = cost_of(
        f'%y = {MATRIX} custom-call(%a), custom_call_target="mosaic_gpu_v2", {scope}',
        f"%z = {MATRIX} copy(%y), {scope}",
    )
    assert cost.flops == 790e9 and cost.product_seconds == pytest.approx(1e-3)


def test_a_collective_is_one_kernel_at_the_rate_of_the_link():
    cost = cost_of(
        f"%start = (({MATRIX}), {MATRIX}) all-reduce-start(%a), to_apply=%add",
        f"%done = {MATRIX} all-reduce-done(%start)",
        "%all = bf16[16384,4096]{1,0} all-gather(%b), dimensions={0}",
        header=", num_partitions=4",
    )
    assert (cost.kernels, cost.sent) == (2, (1.5 + 3) * MATRIX_BYTES)
    assert cost.seconds == pytest.approx(cost.sent / h100.LINK_RATE)


@pytest.mark.skipif(HAS_PLUGIN, reason="has the CUDA plugin")
def test_without_the_plugin_the_tool_says_what_to_install():
    output = finish(start(ROOT / "tools" / "roofline.py", "--config", "demo"), code=1)
    assert "pip install" in output and "Traceback" not in output


@pytest.mark.skipif(not HAS_PLUGIN, reason="needs the CUDA plugin")
def test_the_tool_bounds_the_step_on_absent_cards(config_file, tmp_path):
    flags = "--config", config_file, "--devices=2", "--memory=16", "--config.compute.chunk_groups=1"
    output = finish(start(ROOT / "tools" / "roofline.py", *flags, "--hlo", tmp_path / "step.hlo"))
    assert "2 x NVIDIA H100" in output and "in 2 chunks" in output and "pool of 14.4 GB" in output
    module = Module((tmp_path / "step.hlo").read_text())
    total = sum(costs.by_source(module).values(), costs.Cost())
    assert module.devices == 2 and total.flops > 0 and total.sent > 0
    assert re.search(rf"bound +{1e3 * total.seconds:.2f} ms", output) and "no measurement" in output
