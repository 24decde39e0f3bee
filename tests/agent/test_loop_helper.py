"""perfweir-loops by itself, on code that need not run here."""
import platform
import random
import re
import struct
import subprocess
import zlib

import msgpack
import pytest

from harness import BUILD, SANITIZED
from loop_programs import SOURCES, build, marked

COMPILERS = {"x86_64": "x86_64-linux-gnu-gcc", "aarch64": "aarch64-linux-gnu-gcc"}
NO_LOOP = 2**32 - 1
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86-64")


def ask(path, *extents):
    with open(path) as file:
        return subprocess.run([BUILD / "perfweir-loops", "0", path, *extents], stdin=file, capture_output=True)


def extents_of(path):
    """Each function's offset in the file, by name."""
    headers = subprocess.check_output(["readelf", "-lW", path], text=True).splitlines()
    ((offset, address),) = [line.split()[1:3] for line in headers if "LOAD" in line and " E " in line]
    symbols = map(str.split, subprocess.check_output(["readelf", "-sW", path], text=True).splitlines())
    return {row[7]: f"{int(row[1], 16) - int(address, 16) + int(offset, 16)}+{row[2]}"
            for row in symbols if len(row) == 8 and row[3] == "FUNC"}


def last_answers(output):
    answers = {}
    while output:
        end = 4 + struct.unpack_from("I", output)[0]
        answer = msgpack.unpackb(output[4:end])
        answers[answer["function"]], output = answer, output[end:]
    return [answers[index] for index in range(len(answers))]


def analyse(path, *names):
    extents = extents_of(path)
    done = ask(path, *(extents[name] for name in names))
    assert (done.returncode, done.stderr) == (0, b"")
    return last_answers(done.stdout)


def assemble(directory, machine, bodies, *options):
    """A library with a function f0, f1, ... for each body."""
    source = directory / "code.s"
    preamble = ".intel_syntax noprefix" if machine == "x86_64" else ".arch armv8.6-a+sve2"
    source.write_text(preamble + "\n" + "".join(f".type f{i}, %function\nf{i}:\n{body}\n.size f{i}, . - f{i}\n"
                                                for i, body in enumerate(bodies)))
    library = build(directory, COMPILERS[machine], source, "-shared", "-nostdlib", *options)
    return analyse(library, *(f"f{i}" for i in range(len(bodies))))


def parents(answer):
    return sorted(-1 if loop["parent"] == NO_LOOP else loop["parent"] for loop in answer["loops"])


@pytest.mark.parametrize("compiler, options", [
    ("aarch64-linux-gnu-gcc", "-O2"),
    ("aarch64-linux-gnu-gcc", "-O3 -mbranch-protection=standard -march=armv8.4-a+sve"),
    ("clang", "-O2 --target=aarch64-linux-gnu"),
    ("clang", "-O3 --target=aarch64-linux-gnu"),
    ("gcc", "-O2 -fno-pic -no-pie"),
    ("gcc", "-Os -gdwarf-4 -gz"),
    ("gcc", "-O2 -gsplit-dwarf"),
])
def test_the_same_loops_are_found_on_aarch64_and_under_other_options(tmp_path, compiler, options):
    program = build(tmp_path, compiler, "shapes.c", "-g", *options.split())
    shapes = ["pair", "nest", "inlining", "switching"]
    answers = dict(zip(shapes, analyse(program, *shapes)))
    for shape, answer in answers.items():
        found = [loop for mark in ["heavy", "light"] + ["middle", "outer"] * (shape == "nest")
                 for loop in marked(answer["loops"], "shapes.c", f"{shape}.{mark}")]
        assert len(found) == len(answer["loops"])
    nest = answers["nest"]["loops"]
    for inner, outer in [("heavy", "middle"), ("middle", "outer"), ("light", "outer")]:
        for loop in marked(nest, "shapes.c", f"nest.{inner}"):
            assert nest[loop["parent"]] in marked(nest, "shapes.c", f"nest.{outer}")
    assert parents(answers["switching"]) == [-1, -1]
    assert all(loop["float_instructions"] >= 12 for loop in answers["switching"]["loops"])  # every case is inside
    assert marked(answers["inlining"]["loops"], "shapes.c", "inlining.heavy")[0]["inlined_from"] == "relax"


SCALAR = 1
ARITHMETIC = {
    "x86_64": {
        0: ["add rax, 1", "movapd xmm0, xmm1", "paddd xmm0, xmm1", "cvtsi2sd xmm0, rax", "vcmppd k1, zmm0, zmm1, 1",
            "vpternlogd zmm0, zmm1, [rip + 8], 3", "kmovq k1, rax", "vzeroupper", "vpdpbusd zmm0, zmm1, zmm2",
            "vgatherdpd zmm0{k1}, [ymm1 * 8 + 64]", "vpshufd ymm0, [rsp + 8], 1", "fld st(1)", "endbr64"],
        SCALAR: ["addsd xmm0, xmm1", "mulss xmm9, [r9]", "vdivsd xmm0, xmm1, xmm2", "vfmadd231sd xmm0, xmm1, xmm2",
                 "vfnmsub132ss xmm20, xmm1, xmm2", "vaddsd xmm0, xmm1, xmm2, {rz-sae}", "vaddsh xmm0, xmm1, xmm2",
                 "fmulp st(1), st"],
        128: ["addps xmm0, xmm1", "sqrtpd xmm8, xmm1", "haddps xmm0, xmm1", "vmulpd xmm17, xmm1, xmm2"],
        256: ["vsubps ymm0, ymm1, ymm2", "vfmadd213pd ymm0, ymm1, [rax + rbx * 8 + 4096]", "vmaxpd ymm20, ymm1, ymm2",
              "vaddpd ymm0, ymm1, qword ptr [rax]{1to4}"],
        512: ["vfmadd231pd zmm0{k1}{z}, zmm1, [rax + 64]", "vaddps zmm0, zmm1, zmm2, {rn-sae}",
              "vfmadd132ph zmm0, zmm1, zmm2"],
    },
    "aarch64": {
        0: ["add x0, x0, 1", "fmov d0, d1", "add v0.4s, v1.4s, v2.4s", "fcmp d0, d1", "ld1d z0.d, p0/z, [x0]",
            "fcmgt p1.d, p0/z, z0.d, z1.d", "scvtf z0.d, p0/m, z1.d", "whilelo p0.d, x0, x1", "ldadd x0, x1, [x2]"],
        SCALAR: ["fadd d0, d1, d2", "fmadd s0, s1, s2, s3", "fsqrt d0, d1", "fmla d0, d1, v2.d[1]"],
        64: ["fadd v0.2s, v1.2s, v2.2s"],
        128: ["fmla v0.2d, v1.2d, v2.2d", "fmul v0.4s, v1.4s, v2.s[1]"],
        "sve": ["fmla z0.d, p0/m, z1.d, z2.d", "fadd z0.s, z1.s, z2.s", "fdiv z0.d, p0/m, z0.d, z1.d",
                "fmul z0.d, z1.d, z2.d[1]", "fsqrt z0.d, p0/m, z1.d", "fadda d0, p0, d0, z1.d"],
    },
}


@pytest.mark.parametrize("machine", [pytest.param("x86_64", marks=needs_x86), "aarch64"])
def test_arithmetic_is_told_by_its_width(tmp_path, machine):
    cases = [(text, bits) for bits, texts in ARITHMETIC[machine].items() for text in texts]
    branch = "jne" if machine == "x86_64" else "b.ne"
    answers = assemble(tmp_path, machine, [f"1: {text}\n{branch} 1b\nret" for text, _ in cases])
    for (text, bits), answer in zip(cases, answers, strict=True):
        (loop,) = answer["loops"]
        found = loop.get("vector_bits", loop.get("float_instructions", 0))
        assert loop["instructions"] == 2 and (found >= 128 if bits == "sve" else found == bits), text


@needs_x86
@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_a_call_that_does_not_return_closes_no_loop(tmp_path, binding):
    caller = "jne 2f\n1: je 3f\ncall {}\n2: xor eax, eax\njmp 1b\n3: ret"
    callees = ["puts@PLT", "abort@PLT", "f0", "[rip + free@GOTPCREL]", "[rip + __assert_fail@GOTPCREL]"]
    answers = assemble(tmp_path, "x86_64", ["call exit@PLT", *map(caller.format, callees)], f"-Wl,-z,{binding}")
    assert [len(answer["loops"]) for answer in answers] == [0, 1, 0, 0, 1, 0]


@needs_x86
def test_unusual_control_flow(tmp_path):
    two_entries = "je 2f\n1: inc eax\n2: dec ecx\njne 1b\nret"
    computed_goto = """lea rdx, [rip + 4f]\n1: movzx eax, byte ptr [rdi]\njmp [rdx + rax * 8]
        2: addsd xmm0, xmm1\njmp 1b\n3: ret\n.pushsection .data\n4: .quad 2b, 3b, 0\n.popsection"""
    tail_call = "1: test eax, eax\njmp rax\n2: jmp 1b"
    deep = "".join(f"{i}: inc eax\n" for i in range(1, 2001)) + "".join(f"jne {i}b\n" for i in range(2000, 0, -1))
    answers = assemble(tmp_path, "x86_64", [two_entries, computed_goto, tail_call, "1: jmp 1b", deep])
    assert [parents(answer) for answer in answers] == [[-1], [-1], [], [-1], list(range(-1, 1023))]
    assert answers[1]["loops"][0]["float_instructions"] == 1


@needs_x86
def test_what_is_not_code_has_no_loops(tmp_path):
    assert assemble(tmp_path, "x86_64", ["1: .byte 0x06\njmp 1b"]) == [{"function": 0}]
    done = ask(tmp_path / "program", "0+0", f"{2**40}+8", f"4096+{2**40}", "words")
    assert last_answers(done.stdout) == [{"function": index} for index in range(4)]
    done = ask(tmp_path / "code.s", "0+8")
    assert (done.returncode, done.stdout) == (1, b"") and b"code.s is not an ELF file" in done.stderr


def inflate_strings(program, mebibytes):
    """Makes .debug_str that much longer, and compressed."""
    image = bytearray(program.read_bytes())
    sections = subprocess.check_output(["readelf", "-SW", program], text=True)
    header = struct.unpack_from("Q", image, 0x28)[0] + 64 * int(re.search(r"(\d+)\] .debug_str ", sections)[1])
    flags, _, offset, size = struct.unpack_from("4Q", image, header + 8)
    packer = zlib.compressobj(1)
    pieces = [image[offset:offset + size]] + [bytes(2**20)] * mebibytes
    packed = struct.pack("IIQQ", 1, 0, sum(map(len, pieces)), 1) + b"".join(map(packer.compress, pieces))
    packed += packer.flush()
    image += bytes(-len(image) % 8)
    struct.pack_into("4Q", image, header + 8, flags | 0x800, 0, len(image), len(packed))
    program.write_bytes(image + packed)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory leaves no room for a limit")
@pytest.mark.parametrize("mebibytes", [1, 260])
def test_what_does_not_fit_the_memory_limit_is_done_without(tmp_path, mebibytes):
    program = build(tmp_path, "gcc", "shapes.c", "-g", "-O2")
    inflate_strings(program, mebibytes)
    (answer,) = analyse(program, "inlining")
    assert len(answer["loops"]) == 2
    assert any("inlined_from" in loop for loop in answer["loops"]) == (mebibytes < 256)


def test_a_file_name_that_is_not_utf8_is_answered_in_valid_msgpack(tmp_path):
    program = build(tmp_path, "gcc", "shapes.c", "-g", "-O2")
    extent = extents_of(program)["inlining"]
    program.write_bytes(program.read_bytes().replace(b"shapes.c", b"sh\xe4pes.c"))
    (answer,) = last_answers(ask(program, extent).stdout)
    assert answer["source"].startswith(b"sh\xe4pes.c:")


@pytest.mark.parametrize("compiler", ["gcc", COMPILERS["aarch64"]])
def test_damaged_files_are_survived(tmp_path, compiler):
    same_at_any_path = [f"-ffile-prefix-map={path}=." for path in (SOURCES, tmp_path)]
    program = build(tmp_path, compiler, "shapes.c", "-g", "-O2", *same_at_any_path)
    extents, intact, chance = extents_of(program).values(), program.read_bytes(), random.Random(8)
    used = [at for at in range(0x400, len(intact) - 4096) if intact[at]]
    for _ in range(20):
        damaged = bytearray(intact)
        for at in chance.sample(used, 30):
            damaged[at] = chance.randrange(256)
        program.write_bytes(damaged)
        done = ask(program, *extents)
        assert (done.returncode, done.stderr, len(last_answers(done.stdout))) == (0, b"", len(extents))
