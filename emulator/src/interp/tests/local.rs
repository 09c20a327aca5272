use super::{assert_module_fails, check_module, module};

const HEADER: &str = r#"
#blocked = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#lanes = #ttg.blocked<{sizePerThread = [1, 64], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#rows = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#nvmma = #ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = false, elementBitWidth = 16}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#words = #ttg.nvmma_shared<{swizzlingByteWidth = 0, transposed = false, elementBitWidth = 32}>
#tmem = #ttng.tensor_memory_encoding<blockM = 64, blockN = 64, unpacked = true>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32}"#;

pub fn ttgir(body: &str) -> String {
    let types = [
        ("TILE", "tensor<2x2xi32, #blocked>"),
        ("POINTERS", "tensor<2x2x!tt.ptr<i32>, #blocked>"),
        ("RING", "!ttg.memdesc<2x2x2xi32, #rows, #smem, mutable>"),
        ("SLOT", "!ttg.memdesc<2x2xi32, #rows, #smem, mutable>"),
        ("TURNED", "!ttg.memdesc<2x2xi32, #columns, #smem, mutable>"),
        ("FACTOR", "tensor<64x64xf16, #blocked>"),
        ("SHARED", "!ttg.memdesc<64x64xf16, #nvmma, #smem, mutable>"),
        ("BARRIER", "!ttg.memdesc<1xi64, #flat, #smem, mutable>"),
        ("DESCRIPTOR", "!tt.tensordesc<tensor<1x8xi32>>"),
        ("ROW_BUFFER", "!ttg.memdesc<1x8xi32, #words, #smem, mutable>"),
        ("ROW", "tensor<1x8xi32, #blocked>"),
        ("SUMS", "tensor<64x64xf32, #mma>"),
        ("LANES", "tensor<64x64xf32, #lanes>"),
        ("TMEM", "!ttg.memdesc<64x64xf32, #tmem, #ttng.tensor_memory, mutable>"),
    ];
    module(HEADER, &types.iter().fold(body.to_owned(), |body, (name, ty)| body.replace(name, ty)), "")
}

/// Starts a copy into each of two slots, each in a group of its own.
fn after_two_copies(rest: &str) -> String {
    ttgir(&format!(
        "let %offsets = [[4, 5], [6, 7]] : TILE
        let %mask = [[true, true], [false, true]] : tensor<2x2xi1, #blocked>
        %base = tt.splat %ints : !tt.ptr<i32> -> POINTERS
        %p = tt.addptr %base, %offsets : POINTERS, TILE
        %ring = ttg.local_alloc : () -> RING
        %first = ttg.memdesc_index %ring[%c0] : RING -> SLOT
        %second = ttg.memdesc_index %ring[%c1] : RING -> SLOT
        %t0 = ttg.async_copy_global_to_local %p, %first mask %mask : POINTERS -> SLOT
        %g0 = ttg.async_commit_group tokens %t0
        %t1 = ttg.async_copy_global_to_local %p, %second : POINTERS -> SLOT
        %g1 = ttg.async_commit_group tokens %t1
        %waited = ttg.async_wait %g0 {{num = 1 : i32}}
        {rest}"
    ))
}

#[test]
fn views_share_their_buffer() {
    check_module(&after_two_copies(
        "expect ttg.local_load %first : SLOT -> TILE => [[4, 5], [0, 7]] : TILE
        %turned = ttg.memdesc_trans %first {order = array<i32: 1, 0>} : SLOT -> TURNED
        ttg.local_store %offsets, %turned : TILE -> TURNED
        expect ttg.local_load %first : SLOT -> TILE => [[4, 6], [5, 7]] : TILE
        %all = ttg.async_wait %g1 {num = 0 : i32}
        expect ttg.local_load %second : SLOT -> TILE => [[4, 5], [6, 7]] : TILE
        %fresh = ttg.local_alloc : () -> SLOT
        expect ttg.local_load %fresh : SLOT -> TILE => -1 : TILE",
    ));
}

#[test]
fn a_slot_past_the_end_is_an_error_once_it_is_used() {
    let index = "%third = ttg.memdesc_index %ring[%c2] : RING -> SLOT";
    check_module(&after_two_copies(index));
    let used = after_two_copies(&format!("{index}\n%r = ttg.local_load %third : SLOT -> TILE"));
    assert_module_fails(&used, "%third =", "slot 2 is out of bounds: the buffer has 2");
}

#[test]
fn misused_buffers_are_errors() {
    let freed = "%all = ttg.async_wait {num = 0 : i32}\nttg.local_dealloc %ring : RING\n";
    for (before, line, message) in [
        ("", "%r = ttg.local_load %second : SLOT -> TILE", "copy may still be writing"),
        ("", "ttg.local_dealloc %ring : RING", "copy may still be writing"),
        (freed, "%r = ttg.local_load %first : SLOT -> TILE", "has been deallocated"),
    ] {
        assert_module_fails(&after_two_copies(&format!("{before}{line}")), &line[..20], message);
    }
}

/// The product of `%shared` with itself is 64 * 0.5 * 0.5 = 16 everywhere.
const HALVES: &str = "let %halves = 0.5 : FACTOR\n%shared = ttg.local_alloc %halves : (FACTOR) -> SHARED";

#[test]
fn an_asynchronous_dot_holds_its_operands_until_the_wait() {
    let dots = |pending| {
        ttgir(&format!(
            "{HALVES}
            let %ones = 1.0 : SUMS
            %d0 = ttng.warp_group_dot %shared, %shared, %ones, %false {{isAsync = true}} : SHARED * SHARED -> SUMS
            %d1 = ttng.warp_group_dot %shared, %shared, %d0 {{isAsync = true}} : SHARED * SHARED -> SUMS
            %r = ttng.warp_group_dot_wait %d1 {{pendings = {pending} : i32}} : SUMS
            ttg.local_store %halves, %shared : FACTOR -> SHARED
            expect %r = 32.0 : SUMS"
        ))
    };
    check_module(&dots(0));
    assert_module_fails(&dots(1), "ttg.local_store", "dot or store may still be reading");
}

#[test]
fn tensor_memory_accumulates_under_its_predicates() {
    check_module(&ttgir(&format!(
        "{HALVES}
        let %ones = 1.0 : LANES
        %acc = ttng.tmem_alloc : () -> TMEM
        ttng.tc_gen5_mma %shared, %shared, %acc, %false, %true : SHARED, SHARED, TMEM
        ttng.tc_gen5_mma %shared, %shared, %acc, %true, %false : SHARED, SHARED, TMEM
        ttng.tmem_store %ones, %acc, %false : LANES -> TMEM
        expect ttng.tmem_load %acc : TMEM -> LANES => 16.0 : LANES
        ttng.tmem_store %ones, %acc, %true : LANES -> TMEM
        ttng.tc_gen5_mma %shared, %shared, %acc, %true, %true : SHARED, SHARED, TMEM
        expect ttng.tmem_load %acc : TMEM -> LANES => 17.0 : LANES"
    )));
}

#[test]
fn fp4_doubles_its_axis() {
    check_module(&ttgir(
        "let %bytes = [[66, 30]] : tensor<1x2xi8, #blocked>
        %r = ttg.fp4_to_fp %bytes {axis = 0 : i32} : tensor<1x2xi8, #blocked> -> tensor<2x2xbf16, #tall>
        expect %r = [[1.0, -4.0], [2.0, 0.5]] : tensor<2x2xbf16, #tall>"
            .replace(
                "#tall",
                "#ttg.blocked<{sizePerThread = [2, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>",
            )
            .as_str(),
    ));
}
