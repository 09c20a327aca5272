"""Random TTIR full of dots that no corpus kernel has: odd types, shapes, sources of operands and chains."""

import re

FLOAT8 = ("f8E4M3FN", "f8E5M2")
BITS = {"i8": 8, "i16": 16, "i32": 32, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}
STORAGE = {"e2m1": "i8", "e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "bf16": "bf16", "fp16": "f16"}


def bits(element):
    return BITS.get(element, 8)


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def swapped(items):
    return (*items[:-2], items[-1], items[-2])


def with_tensor_arguments(ttgir):
    """Triton's conversion gives no layout to a function's arguments, so marked splats stand for them until now."""
    marked = re.compile(r" *(%\d+) = tt.splat \S+ \{argument\} : \S+ -> (.*)\n")
    arguments = "".join(f"{name}: {text}, " for name, text in marked.findall(ttgir))
    return marked.sub("", ttgir).replace("@dots(", f"@dots({arguments}")


class Function:
    def __init__(self, rng):
        self.rng, self.args, self.stand_ins, self.lines, self.made = rng, [], [], [], {}

    def op(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def arg(self, text):
        self.args.append(f"%a{len(self.args)}: {text}")
        return f"%a{len(self.args) - 1}"

    def value(self, shape, element, depth=0):
        """A tensor from a random source, at times one that is in use already."""
        known = self.made.setdefault((shape, element), [])
        if known and self.rng.random() < 0.4:
            return self.rng.choice(known)
        plain = [self.load] * 5 + [self.argument, self.constant, self.descriptor_load]
        derived = [self.transpose, self.transpose, self.cast, self.cast, self.reshape, self.join, self.split, self.asm,
                   self.add, self.broadcast]
        known.append(self.rng.choice(plain + derived * (depth < 3))(shape, element, depth + 1))
        return known[-1]

    def pointers(self, shape, element):
        runs = [1] * len(shape)
        runs[self.rng.choice((-1, -1, -2)) % len(shape)] = self.rng.choice((1, 4, 16, 16))
        hint = f"dense<{[min(run, size) for run, size in zip(runs, shape)]}> : tensor<{len(shape)}xi32>"
        aligned = f"dense<16> : tensor<{len(shape)}xi32>"
        pointers = tensor(shape, f"!tt.ptr<{element}>")
        hints, base = f"{{tt.contiguity = {hint}, tt.divisibility = {aligned}}}", f"!tt.ptr<{element}>"
        return self.op(f"tt.splat {self.arg(base)} {hints} : {base} -> {pointers}"), pointers

    def load(self, shape, element, depth):
        name, pointers = self.pointers(shape, element)
        if self.rng.random() < 0.1:
            index = self.rng.choice(("i16", "i32"))
            name = self.op(f"tt.addptr {name}, {self.load(shape, index, depth)} : {pointers}, {tensor(shape, index)}")
        mask = f", {self.argument(shape, 'i1', depth)}" if self.rng.random() < 0.2 else ""
        return self.op(f"tt.load {name}{mask} : {pointers}")

    def descriptor_load(self, shape, element, depth):
        block = tensor(shape, element)
        indices = ", ".join([self.arg("i32")] * len(shape))
        descriptor = f"!tt.tensordesc<{block}>"
        return self.op(f"tt.descriptor_load {self.arg(descriptor)}[{indices}] : {descriptor} -> {block}")

    def argument(self, shape, element, depth):
        name = f"%t{len(self.stand_ins)}"
        types = f"{element} -> {tensor(shape, element)}"
        self.stand_ins.append(f"{name} = tt.splat {self.arg(element)} {{argument}} : {types}")
        return name

    def constant(self, shape, element, depth):
        number = self.rng.choice((0, 127, -1) if element[0] == "i" else (0.0, 0.0, 1.0, -2.0))
        return self.op(f"arith.constant dense<{number}> : {tensor(shape, element)}")

    def view(self, name, before, after, element, depth, attributes=""):
        source = self.value(before, element, depth)
        return self.op(f"{name} {source} {attributes} : {tensor(before, element)} -> {tensor(after, element)}")

    def transpose(self, shape, element, depth):
        order = ", ".join(map(str, swapped(range(len(shape)))))
        return self.view("tt.trans", swapped(shape), shape, element, depth, f"{{order = array<i32: {order}>}}")

    def reshape(self, shape, element, depth):
        before = self.rng.choice((swapped(shape), (2, shape[0] // 2, *shape[1:]) if shape[0] > 1 else shape))
        return self.view("tt.reshape", before, shape, element, depth)

    def broadcast(self, shape, element, depth):
        return self.view("tt.broadcast", (1, *shape[1:]), shape, element, depth)

    def join(self, shape, element, depth):
        if shape[-1] == 1:
            return self.load(shape, element, depth)
        half = (*shape[:-1], shape[-1] // 2)
        pairs = tensor((*half, 2), element)
        halves = ", ".join(self.value(half, element, depth) for _ in range(2))
        joined = self.op(f"tt.join {halves} : {tensor(half, element)} -> {pairs}")
        return self.op(f"tt.reshape {joined} : {pairs} -> {tensor(shape, element)}")

    def split(self, shape, element, depth):
        source = self.value((*shape, 2), element, depth)
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name}:2 = tt.split {source} : {tensor((*shape, 2), element)} -> {tensor(shape, element)}")
        return f"{name}#0"

    def convert(self, name, shape, old, new):
        if old == new:
            return name
        if "i" in (old[0], new[0]):
            kind = {"ii": "extsi" if bits(old) < bits(new) else "trunci", "if": "sitofp", "ib": "sitofp"}
            kind = kind.get(old[0] + new[0], "fptosi")
            return self.op(f"arith.{kind} {name} : {tensor(shape, old)} to {tensor(shape, new)}")
        rounding = ", rounding = rtne" if bits(new) < bits(old) else ""
        return self.op(f"tt.fp_to_fp {name}{rounding} : {tensor(shape, old)} -> {tensor(shape, new)}")

    def cast(self, shape, element, depth):
        old = self.rng.choice(("i8", "f8E5M2", "f16", "f32"))
        return self.convert(self.value(shape, old, depth), shape, old, element)

    def asm(self, shape, element, depth):
        source, pure = self.value(shape, "i8", depth), self.rng.choice(("true", "true", "false"))
        attributes = f'{{constraints = "=r,r", packed_element = 1 : i32, pure = {pure}}}'
        types = f"{tensor(shape, 'i8')} -> {tensor(shape, element)}"
        return self.op(f'tt.elementwise_inline_asm "mov.b32 $0, $1;" {attributes} {source} : {types}')

    def add(self, shape, element, depth):
        terms = ", ".join(self.value(shape, element, depth) for _ in range(2))
        return self.op(f"arith.add{'i' if element[0] == 'i' else 'f'} {terms} : {tensor(shape, element)}")

    def dot(self, batch, m, n, k, previous):
        rng = self.rng
        a = rng.choice(("f16", "f16", "bf16", "f32", "f32", "f64", "i8", *FLOAT8, "f8E4M3FNUZ"))
        b = rng.choice(FLOAT8) if a in FLOAT8 else a
        out = {"i8": "i32", "f64": "f64", "f32": "f32", "bf16": "f32"}.get(a, rng.choice(("f32", "f32", "f16")))
        left, right = (*batch, m, k), (*batch, k, n)
        lhs = self.convert(*previous, a) if previous else self.value(left, a)
        operands = f"{lhs}, {self.value(right, b)}, {self.value((*batch, m, n), out, 3)}"
        precision = rng.choice(("", ", inputPrecision = tf32", ", inputPrecision = tf32", ", inputPrecision = tf32x3"))
        imprecise = rng.choice(("", " {maxNumImpreciseAcc = 16 : i32}", " {maxNumImpreciseAcc = 32 : i32}"))
        types = f"{tensor(left, a)} * {tensor(right, b)} -> {tensor((*batch, m, n), out)}"
        return self.op(f"tt.dot {operands}{precision}{imprecise} : {types}"), out

    def scaled_side(self, batch, outer, k, is_b, is_scaled, previous):
        """The operand with its scale, their types, the format, and whether it is packed along K."""
        name = self.rng.choice(("e2m1", "e2m1", "e4m3", "e5m2") + ("bf16", "fp16") * (not is_scaled))
        along_k = name != "e2m1" or self.rng.random() < 0.8
        shape = (*batch, outer, k)
        if name == "e2m1":
            shape = (*batch, outer, k // 2) if along_k else (*batch, outer // 2, k)
        shape, element, scales = swapped(shape) if is_b else shape, STORAGE[name], (*batch, outer, k // 32)
        data = self.convert(*previous, element) if previous and name != "e2m1" else self.value(shape, element)
        if not is_scaled:
            return data, tensor(shape, element), name, along_k
        types = f"{tensor(shape, element)}, {tensor(scales, 'i8')}"
        return f"{data} scale {self.value(scales, 'i8')}", types, name, along_k

    def scaled_dot(self, batch, m, n, k, previous):
        scaled = self.rng.choice(((True, True),) * 4 + ((True, False), (False, True), (False, True), (False, False)))
        a, a_types, a_format, a_k = self.scaled_side(batch, m, k, False, scaled[0], previous)
        b, b_types, b_format, b_k = self.scaled_side(batch, n, k, True, scaled[1], None)
        flags = dict(fastMath=self.rng.random() < 0.3, lhs_k_pack=a_k, rhs_k_pack=b_k)
        flags = ", ".join(f"{name} = {str(flag).lower()}" for name, flag in flags.items())
        acc = self.value((*batch, m, n), "f32", 3)
        types = f"{a_types} * {b_types} -> {tensor((*batch, m, n), 'f32')}"
        return self.op(f"tt.dot_scaled {a}, {b}, {acc} lhs = {a_format} rhs = {b_format} {{{flags}}} : {types}"), "f32"

    def chain(self):
        """Dots of which each may take the result of the one before as its A."""
        rng = self.rng
        batch = rng.choice(((),) * 8 + ((2,),))
        m, k, previous = rng.choice((16, 32, 64, 64, 128, 128, 128, 256)), rng.choice((8, 16, 32, 64, 64, 128)), None
        for _ in range(rng.choice((1, 1, 2, 3))):
            n = rng.choice((8, 16, 32, 64, 128, 256, 512))
            dot = self.scaled_dot if k >= 32 and rng.random() < 0.4 else self.dot
            result, element = dot(batch, m, n, k, previous)
            if rng.random() < 0.9:
                name, pointers = self.pointers((*batch, m, n), element)
                self.lines.append(f"tt.store {name}, {result} : {pointers}")
            k, previous = n, (result, (*batch, m, n), element) if rng.random() < 0.8 else None

    def text(self):
        for _ in range(self.rng.choice((1, 1, 2))):
            if self.rng.random() < 0.7:
                self.chain()
                continue
            outside = {key: list(values) for key, values in self.made.items()}
            self.lines.append(f"scf.for %i = {self.arg('i32')} to {self.arg('i32')} step {self.arg('i32')} : i32 {{")
            self.chain()
            self.lines.append("}")
            self.made = outside
        head = f"tt.func public @dots({', '.join(self.args)}) {{"
        return "\n".join([head, *self.stand_ins, *self.lines, "tt.return", "}"])
