//! Triton's `tt` dialect.

use super::*;

ops! {
    $ tt_ops;

    Func = "tt.func" {
        attrs: [symbol: Symbol = "sym_name", signature: Type = "function_type"],
        options: [
            visibility_name: Option<Symbol> = "sym_visibility",
            arg_attrs / set_arg_attrs: Option<Attr> = "arg_attrs",
            result_attrs: Option<Attr> = "res_attrs",
        ],
        regions: [body_region],
        custom: FUNC,
        verify: control::func,
        traits: [ISOLATED, OBSERVABLE],
    }
    Return = "tt.return" { operands: [values: Many], syntax: VALUES, verify: control::ret, traits: [TERMINATOR] }
    Call = "tt.call" {
        operands: [args: Many],
        results: [outs: Many],
        attrs: [callee: Callee = "callee"],
        syntax: "{callee}({args}) {attrs} : {signature}",
        traits: [READS_GLOBAL, WRITES_GLOBAL, OBSERVABLE],
    }
    ProgramId = "tt.get_program_id" {
        results: [out: One],
        attrs: [axis: GridAxis = "axis"],
        types: [out: I32],
        syntax: "{axis} {attrs} : {out.ty}",
        traits: [],
    }
    NumPrograms = "tt.get_num_programs" {
        results: [out: One],
        attrs: [axis: GridAxis = "axis"],
        types: [out: I32],
        syntax: "{axis} {attrs} : {out.ty}",
        traits: [],
    }
    MakeRange = "tt.make_range" {
        results: [out: One],
        attrs: [start: i32 = "start", end: i32 = "end"],
        types: [out: Tensor],
        syntax: "{attrs} : {out.ty}",
        verify: shapes::make_range,
        traits: [],
    }
    /// Fills a tensor with one scalar.
    Splat = "tt.splat" {
        operands: [src: One],
        results: [out: One],
        types: [src: Scalar, out: Tensor],
        syntax: SRC_TO_OUT,
        verify: shapes::splat,
        traits: [],
    }
    /// The element of a tensor that has only one.
    Unsplat = "tt.unsplat" {
        operands: [src: One],
        results: [out: One],
        types: [src: Tensor, out: ElementOf(src)],
        syntax: "{src} {attrs} : {src.ty}",
        verify: shapes::unsplat,
        traits: [],
    }
    ExpandDims = "tt.expand_dims" {
        operands: [src: One],
        results: [out: One],
        attrs: [axis: u32 = "axis"],
        types: [src: Tensor, out: TensorOf(src)],
        syntax: SRC_TO_OUT,
        verify: shapes::expand_dims,
        traits: [VIEW],
    }
    /// Repeats along the dimensions of size 1.
    Broadcast = "tt.broadcast" {
        operands: [src: One],
        results: [out: One],
        types: [src: Tensor, out: TensorOf(src)],
        syntax: SRC_TO_OUT,
        verify: shapes::broadcast,
        traits: [],
    }
    /// Keeps row-major order, unless it is allowed to reorder.
    Reshape = "tt.reshape" {
        operands: [src: One],
        results: [out: One],
        options: [
            allow_reorder / set_allow_reorder: Flag = "allow_reorder",
            efficient_layout: Flag = "efficient_layout",
        ],
        types: [src: Tensor, out: TensorOf(src)],
        syntax: "{src}{? allow_reorder{allow_reorder}}{? efficient_layout{efficient_layout}} {attrs} \
                 : {src.ty} -> {out.ty}",
        verify: shapes::reshape,
        traits: [VIEW],
    }
    /// Dimension `i` of the result is dimension `order[i]` of the source.
    Trans = "tt.trans" {
        operands: [src: One],
        results: [out: One],
        attrs: [order: Dims = "order"],
        types: [src: Tensor, out: TensorOf(src)],
        syntax: SRC_TO_OUT,
        verify: shapes::trans,
        traits: [VIEW],
    }
    /// Pairs two tensors along a new last dimension.
    Join = "tt.join" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        types: [lhs: Tensor, rhs: Same(lhs), out: TensorOf(lhs)],
        syntax: "{lhs}, {rhs} {attrs} : {lhs.ty} -> {out.ty}",
        verify: shapes::join,
        traits: [],
    }
    /// Undoes a join.
    Split = "tt.split" {
        operands: [src: One],
        results: [lhs: One, rhs: One],
        types: [src: Tensor, lhs: TensorOf(src), rhs: Same(lhs)],
        syntax: "{src} {attrs} : {src.ty} -> {lhs.ty}",
        names: ["outLHS", "outRHS"],
        verify: shapes::split,
        traits: [],
    }
    /// The elements of both operands, in any order.
    Cat = "tt.cat" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        types: [lhs: Tensor, rhs: Same(lhs), out: TensorOf(lhs)],
        syntax: "{lhs}, {rhs} {attrs} : {lhs.ty} -> {out.ty}",
        verify: shapes::cat,
        traits: [VIEW],
    }
    Gather = "tt.gather" {
        operands: [src: One, indices: One],
        results: [out: One],
        attrs: [axis: u32 = "axis"],
        options: [efficient_layout: Flag = "efficient_layout"],
        types: [src: Tensor, indices: Tensor, indices: Ints, out: TensorOf(src), out: ShapedLike(indices)],
        syntax: "{src}[{indices}] {attrs} : {signature}",
        verify: shapes::gather,
        traits: [],
    }
    Histogram = "tt.histogram" {
        operands: [src: One, mask: Optional],
        results: [out: One],
        types: [src: Tensor, src: Ints, mask: BoolsLike(src), out: Tensor, out: Ints],
        syntax: "{src}{?, {mask}} {attrs} : {src.ty} -> {out.ty}",
        verify: shapes::histogram,
        traits: [],
    }
    Bitcast = "tt.bitcast" {
        operands: [src: One],
        results: [out: One],
        types: [src: Data, out: Data, out: ShapedLike(src)],
        syntax: SRC_TO_OUT,
        verify: elementwise::bitcast,
        traits: [ELEMENTWISE],
    }
    IntToPtr = "tt.int_to_ptr" {
        operands: [src: One],
        results: [out: One],
        types: [src: Ints, out: Pointers, out: ShapedLike(src)],
        syntax: SRC_TO_OUT,
        verify: elementwise::keeps_width,
        traits: [ELEMENTWISE],
    }
    PtrToInt = "tt.ptr_to_int" {
        operands: [src: One],
        results: [out: One],
        types: [src: Pointers, out: Ints, out: ShapedLike(src)],
        syntax: SRC_TO_OUT,
        verify: elementwise::keeps_width,
        traits: [ELEMENTWISE],
    }
    /// Converts between float formats. Narrowing names its rounding.
    FpToFp = "tt.fp_to_fp" {
        operands: [src: One],
        results: [out: One],
        options: [rounding / set_rounding: Option<Rounding> = "rounding"],
        types: [src: Floats, out: Floats, out: ShapedLike(src)],
        syntax: "{src} {attrs}{?, rounding = {rounding}} : {src.ty} -> {out.ty}",
        verify: elementwise::fp_to_fp,
        traits: [ELEMENTWISE],
    }
    ClampF = "tt.clampf" {
        operands: [src: One, min: One, max: One],
        results: [out: One],
        attrs: [propagate_nan: PropagateNan = "propagateNan"],
        types: [out: Floats, src: Same(out), min: Same(out), max: Same(out)],
        syntax: "{src}, {min}, {max}, propagateNan = {propagate_nan} {attrs} : {out.ty}",
        traits: [ELEMENTWISE],
    }
    PreciseSqrt = "tt.precise_sqrt" {
        operands: [src: One],
        results: [out: One],
        types: [out: Floats, src: Same(out)],
        syntax: UNARY,
        traits: [ELEMENTWISE],
    }
    PreciseDivF = "tt.precise_divf", ApproxDivF = "tt.approx_divf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        types: [out: Floats, lhs: Same(out), rhs: Same(out)],
        syntax: BINARY,
        traits: [ELEMENTWISE],
    }
    MulHiUI = "tt.mulhiui" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        types: [out: Ints, lhs: Same(out), rhs: Same(out)],
        syntax: BINARY,
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    /// A call of a libdevice function.
    ExternElementwise = "tt.extern_elementwise" {
        operands: [args: Many],
        results: [out: One],
        attrs: [
            library: Symbol = "libname",
            path: Symbol = "libpath",
            symbol: Symbol = "symbol",
            is_pure: bool = "pure",
        ],
        types: [args: Data, out: Data],
        syntax: "{args} {attrs} : {signature}",
        verify: elementwise::external,
        traits: [ELEMENTWISE],
    }
    InlineAsm = "tt.elementwise_inline_asm" {
        operands: [args: Many],
        results: [outs: Many],
        attrs: [
            text: Symbol = "asm_string",
            constraints: Symbol = "constraints",
            is_pure: bool = "pure",
            packed_elements: u32 = "packed_element",
        ],
        types: [args: Data, outs: Data],
        syntax: "{text} {attrs}{? {args} : {args.ty}} -> {outs.ty}",
        verify: elementwise::inline_asm,
        traits: [ELEMENTWISE],
    }
    /// The offset is signed, and counts elements.
    AddPtr = "tt.addptr" {
        operands: [ptr: One, offset: One],
        results: [out: One],
        types: [out: Pointers, ptr: Same(out), offset: Ints, offset: ShapedLike(out)],
        syntax: "{ptr}, {offset} {attrs} : {out.ty}, {offset.ty}",
        traits: [ELEMENTWISE],
    }
    /// Where the mask is false the result is `other`, or undefined without one.
    Load = "tt.load" {
        operands: [ptr: One, mask: Optional, other: Optional],
        results: [out: One],
        options: [
            boundary_check: Dims = "boundaryCheck",
            padding: Option<Padding> = "padding",
            cache / set_cache: CacheModifier = "cache",
            evict / set_evict: EvictionPolicy = "evict",
            is_volatile / set_volatile: bool = "isVolatile",
        ],
        types: [ptr: Addresses, mask: BoolsLike(ptr), other: PointeeOf(ptr), out: PointeeOf(ptr)],
        syntax: "{ptr}{?, {mask}}{?, {other}}{? cacheModifier = {cache}}{? evictionPolicy = {evict}} {attrs} \
                 : {ptr.ty}",
        verify: memory::load,
        traits: [READS_GLOBAL],
    }
    Store = "tt.store" {
        operands: [ptr: One, value: One, mask: Optional],
        options: [
            boundary_check: Dims = "boundaryCheck",
            cache / set_cache: CacheModifier = "cache",
            evict / set_evict: EvictionPolicy = "evict",
        ],
        types: [ptr: Addresses, value: PointeeOf(ptr), mask: BoolsLike(ptr)],
        syntax: "{ptr}, {value}{?, {mask}}{? cacheModifier = {cache}}{? evictionPolicy = {evict}} {attrs} : {ptr.ty}",
        verify: memory::store,
        traits: [WRITES_GLOBAL],
    }
    AtomicRmw = "tt.atomic_rmw" {
        operands: [ptr: One, value: One, mask: Optional],
        results: [out: One],
        attrs: [kind: RmwKind = "atomic_rmw_op", semantic: MemSemantic = "sem", scope: MemScope = "scope"],
        types: [ptr: Pointers, value: PointeeOf(ptr), mask: BoolsLike(ptr), out: Same(value)],
        syntax: "{kind}, {semantic}, {scope}, {ptr}, {value}{?, {mask}} {attrs} : {signature}",
        verify: memory::atomic_rmw,
        traits: [READS_GLOBAL, WRITES_GLOBAL],
    }
    AtomicCas = "tt.atomic_cas" {
        operands: [ptr: One, expected: One, value: One],
        results: [out: One],
        attrs: [semantic: MemSemantic = "sem", scope: MemScope = "scope"],
        types: [ptr: Pointers, expected: PointeeOf(ptr), value: PointeeOf(ptr), out: Same(value)],
        syntax: "{semantic}, {scope}, {ptr}, {expected}, {value} {attrs} : {signature}",
        verify: memory::atomic_cas,
        traits: [READS_GLOBAL, WRITES_GLOBAL],
    }
    /// It counts as a write, as the other atomics do: what other programs wrote may appear here.
    AtomicLoad = "tt.atomic_load" {
        operands: [ptr: One, mask: Optional],
        results: [out: One],
        attrs: [semantic: MemSemantic = "sem", scope: MemScope = "scope"],
        types: [ptr: Pointers, mask: BoolsLike(ptr), out: PointeeOf(ptr)],
        syntax: "{semantic}, {scope}, {ptr}{?, {mask}} {attrs} : {signature}",
        traits: [READS_GLOBAL, WRITES_GLOBAL],
    }
    AtomicStore = "tt.atomic_store" {
        operands: [ptr: One, value: One, mask: Optional],
        attrs: [semantic: MemSemantic = "sem", scope: MemScope = "scope"],
        types: [ptr: Pointers, value: PointeeOf(ptr), mask: BoolsLike(ptr)],
        syntax: "{semantic}, {scope}, {ptr}, {value}{?, {mask}} {attrs} : {ptr.ty}",
        traits: [READS_GLOBAL, WRITES_GLOBAL],
    }
    /// Waits until memory holds `expected`. The result is false where `timeout` nanoseconds passed first.
    AtomicPoll = "tt.atomic_poll" {
        operands: [ptr: One, expected: One, timeout: Optional],
        results: [out: One],
        attrs: [semantic: MemSemantic = "sem", scope: MemScope = "scope"],
        types: [ptr: Pointers, expected: PointeeOf(ptr), expected: Ints, timeout: I64, out: BoolsLike(ptr)],
        syntax: "{semantic}, {scope}, {ptr}, {expected}{? timeout {timeout}} {attrs} \
                 : {ptr.ty}, {expected.ty} -> {out.ty}",
        verify: memory::atomic_poll,
        traits: [READS_GLOBAL, WRITES_GLOBAL],
    }
    /// Waits until the launch before this one has finished.
    GridDependencyWait = "tt.grid_dependency_wait",
    /// Lets the launch after this one start early.
    LaunchDependents = "tt.grid_dependency_launch_dependents" { syntax: "{attrs}", traits: [OBSERVABLE] }
    /// Makes a block pointer.
    MakeTensorPtr = "tt.make_tensor_ptr" {
        operands: [base: One, shape: Many, strides: Many, offsets: Many],
        results: [out: One],
        attrs: [order: Dims = "order"],
        types: [base: Pointer, shape: I64, strides: I64, offsets: I32, out: BlockPointer],
        syntax: "{base}, [{shape}], [{strides}], [{offsets}] {attrs} : {out.ptr}",
        verify: memory::make_tensor_ptr,
        traits: [EQUAL_GROUPS],
    }
    Advance = "tt.advance" {
        operands: [ptr: One, offsets: Many],
        results: [out: One],
        types: [out: BlockPointer, ptr: Same(out), offsets: I32],
        syntax: "{ptr}, [{offsets}] {attrs} : {out.ptr}",
        verify: memory::advance,
        traits: [],
    }
    /// One that stands for a descriptor from the host names the kernel's `i1` parameters, by position, that say at the
    /// launch whether it pads with NaN and whether its loads round to tf32. With `from_zero`, its tensor starts at
    /// address 0, and `base` only says which buffer its copies access.
    MakeDescriptor = "tt.make_tensor_descriptor" {
        operands: [base: One, shape: Many, strides: Many],
        results: [out: One],
        options: [
            padding: Padding = "padding",
            nan_param / set_nan_param: Option<u32> = "warploom.nan_param",
            tf32_param / set_tf32_param: Option<u32> = "warploom.tf32_param",
            from_zero / set_from_zero: Flag = "warploom.from_zero",
        ],
        types: [base: Pointer, shape: I32, strides: I64, out: Descriptor],
        syntax: "{base}, [{shape}], [{strides}] {attrs} : {base.ptr}, {out.tensordesc}",
        verify: memory::make_descriptor,
        traits: [EQUAL_GROUPS],
    }
    DescriptorLoad = "tt.descriptor_load" {
        operands: [desc: One, indices: Many],
        results: [out: One],
        options: [cache: CacheModifier = "cache", evict: EvictionPolicy = "evict"],
        types: [desc: Descriptor, indices: I32, out: Tensor],
        syntax: "{desc}[{indices}]{? cacheModifier = {cache}}{? evictionPolicy = {evict}} {attrs} \
                 : {desc.ty} -> {out.ty}",
        verify: memory::descriptor_load,
        traits: [READS_GLOBAL],
    }
    DescriptorStore = "tt.descriptor_store" {
        operands: [desc: One, src: One, indices: Many],
        types: [desc: Descriptor, src: Tensor, indices: I32],
        syntax: "{desc}[{indices}], {src} {attrs} : {desc.ty}, {src.ty}",
        verify: memory::descriptor_write,
        traits: [WRITES_GLOBAL],
    }
    DescriptorReduce = "tt.descriptor_reduce" {
        operands: [desc: One, src: One, indices: Many],
        attrs: [kind: DescriptorReduceKind = "kind"],
        types: [desc: Descriptor, src: Tensor, indices: I32],
        syntax: "{kind}, {desc}[{indices}], {src} {attrs} : {desc.ty}, {src.ty}",
        verify: memory::descriptor_write,
        traits: [READS_GLOBAL, WRITES_GLOBAL],
    }
    DescriptorGather = "tt.descriptor_gather" {
        operands: [desc: One, rows: One, column: One],
        results: [out: One],
        types: [desc: Descriptor, rows: Tensor, rows: Ints, column: I32, out: Tensor],
        syntax: "{desc}[{rows}, {column}] {attrs} : {signature}",
        verify: memory::descriptor_gather,
        traits: [READS_GLOBAL],
    }
    DescriptorScatter = "tt.descriptor_scatter" {
        operands: [desc: One, rows: One, column: One, src: One],
        types: [desc: Descriptor, rows: Tensor, rows: Ints, column: I32, src: Tensor],
        syntax: "{desc}[{rows}, {column}], {src} {attrs} : {desc.ty}, {rows.ty}, {column.ty}, {src.ty}",
        verify: memory::descriptor_scatter,
        traits: [WRITES_GLOBAL],
    }
    /// `a * b + acc`, over the last two dimensions.
    Dot = "tt.dot" {
        operands: [a: One, b: One, acc: One],
        results: [out: One],
        options: [
            precision / set_precision: InputPrecision = "inputPrecision",
            max_imprecise_acc / set_max_imprecise_acc: u32 = "maxNumImpreciseAcc",
        ],
        types: [a: Tensor, b: Tensor, out: Tensor, acc: Same(out)],
        syntax: "{a}, {b}, {acc}{?, inputPrecision = {precision}} {attrs} : {a.ty} * {b.ty} -> {out.ty}",
        verify: dots::dot,
        traits: [],
    }
    /// A dot whose operands have one scale for each 32 elements along K, or for each 16.
    DotScaled = "tt.dot_scaled" {
        operands: [a: One, b: One, acc: One, a_scale: Optional, b_scale: Optional],
        results: [out: One],
        attrs: [
            a_format: ScaledFormat = "a_elem_type",
            b_format: ScaledFormat = "b_elem_type",
            fast_math: bool = "fastMath",
        ],
        options: [
            a_k_pack / set_a_k_pack: Option<bool> = "lhs_k_pack" or 1,
            b_k_pack / set_b_k_pack: Option<bool> = "rhs_k_pack" or 1,
        ],
        types: [a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, out: Tensor, out: Floats, acc: Same(out)],
        syntax: "{a}{? scale {a_scale}}, {b}{? scale {b_scale}}, {acc} lhs = {a_format} rhs = {b_format} {attrs} \
                 : {a.ty}{?, {a_scale.ty}} * {b.ty}{?, {b_scale.ty}} -> {out.ty}",
        verify: dots::dot_scaled,
        traits: [],
    }
    /// The region combines two tuples of elements into one.
    Reduce = "tt.reduce" {
        operands: [srcs: Many],
        results: [outs: Many],
        attrs: [axis: u32 = "axis"],
        regions: [combiner],
        types: [srcs: Tensor, outs: Data],
        verify: reductions::reduce,
        traits: [],
    }
    ReduceReturn = "tt.reduce.return" {
        operands: [values: Many],
        syntax: "{values} {attrs} : {values.ty}",
        verify: reductions::reduce_return,
        traits: [TERMINATOR],
    }
    /// Inclusive prefix reduction.
    Scan = "tt.scan" {
        operands: [srcs: Many],
        results: [outs: Many],
        attrs: [axis: u32 = "axis", reverse: bool = "reverse"],
        regions: [combiner],
        types: [srcs: Tensor, outs: Same(srcs)],
        verify: reductions::scan,
        traits: [],
    }
    ScanReturn = "tt.scan.return" {
        operands: [values: Many],
        syntax: "{values} {attrs} : {values.ty}",
        verify: reductions::scan_return,
        traits: [TERMINATOR],
    }
    /// Runs its region on `pack` elements at a time.
    MapElementwise = "tt.map_elementwise" {
        operands: [srcs: Many],
        results: [outs: Many],
        attrs: [pack: u32 = "pack"],
        regions: [scalar_op],
        types: [srcs: Tensor, outs: Tensor],
        verify: reductions::map_elementwise,
        traits: [ELEMENTWISE],
    }
    MapElementwiseReturn = "tt.map_elementwise.return" {
        operands: [values: Many],
        syntax: VALUES,
        verify: reductions::map_return,
        traits: [TERMINATOR],
    }
    Print = "tt.print" {
        operands: [args: Many],
        attrs: [prefix: Symbol = "prefix", hex: bool = "hex", signed: Dims = "isSigned"],
        types: [args: Data],
        syntax: "{prefix} {attrs}{? : {args} : {args.ty}}",
        limits: elementwise::print,
        traits: [OBSERVABLE],
    }
    Assert = "tt.assert" {
        operands: [condition: One],
        attrs: [message: Symbol = "message"],
        types: [condition: Bools],
        syntax: "{condition}, {message} {attrs} : {condition.ty}",
        traits: [OBSERVABLE],
    }
}

/// The attributes that hold an author's promises, on an op for its only result or on a function's parameter.
pub const CONTIGUITY: &str = "tt.contiguity";
pub const DIVISIBILITY: &str = "tt.divisibility";
pub const CONSTANCY: &str = "tt.constancy";
/// The divisibility of zero.
pub const MAX_DIVISIBILITY: u32 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Public,
    Private,
}

impl InlineAsm {
    /// Whether it reads the size or the number of its thread block, so that no pass may change those.
    pub fn sees_the_launch(self, ir: &Ir) -> bool {
        ["%ntid", "%ctaid", "%clusterid"].iter().any(|register| self.text(ir).as_str(ir).contains(register))
    }
}

impl Func {
    /// A unit attribute of a pointer parameter: the caller promises that no byte which the kernel writes is reached both
    /// through this parameter and through another.
    pub const NO_ALIAS: &str = "warploom.noalias";
    /// Another: the kernel's author promises that no program stores to a byte twice through this parameter.
    pub const STORED_ONCE: &str = "warploom.stored_once";

    pub fn visibility(self, ir: &Ir) -> Visibility {
        match self.visibility_name(ir) {
            Some(name) if name.as_str(ir) != "public" => Visibility::Private,
            _ => Visibility::Public,
        }
    }

    /// The first block, whose arguments are the parameters. A declaration has none.
    pub fn entry(self, ir: &Ir) -> Option<Block> {
        self.body_region(ir).blocks(ir).first().copied()
    }

    /// One attribute of one parameter, such as `tt.divisibility`.
    pub fn arg_attr(self, ir: &Ir, index: usize, name: &str) -> Option<Attr> {
        let AttrKind::Array(args) = self.arg_attrs(ir)?.kind(ir) else { return None };
        let AttrKind::Dictionary(attrs) = args.get(index)?.kind(ir) else { return None };
        ir.find_attr(attrs, name)
    }
}

impl crate::Opcode {
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicRmw | Self::AtomicCas | Self::AtomicLoad | Self::AtomicStore | Self::AtomicPoll)
    }
}
