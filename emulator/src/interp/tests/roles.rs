//! Each test takes one wait or arrival out of a correct kernel.

use super::local::ttgir;
use super::{assert_module_fails, check_module};

/// A producer fetches the first three rows of `%ints`, as a 4x8 matrix, through one slot. The consumers add them up, and
/// send the sum to the last row.
const SUM_OF_ROWS: &str = r#"
    let %c3 = 3 : i32
    let %c8 = 8 : i32
    let %row_stride = 8 : i64
    let %unit_stride = 1 : i64
    %rows = tt.make_tensor_descriptor %ints, [%c4, %c8], [%row_stride, %unit_stride] : <i32>, DESCRIPTOR
    %slot = ttg.local_alloc : () -> ROW_BUFFER
    %full = ttg.local_alloc : () -> BARRIER
    %empty = ttg.local_alloc : () -> BARRIER
    ttng.init_barrier %full, 1 : BARRIER
    ttng.init_barrier %empty, 4 : BARRIER
    "wl.specialize"() <{registers = 64 : i32}> ({
        let %zeros = 0 : ROW
        %sum = scf.for %i = %c0 to %c3 step %c1 iter_args(%so_far = %zeros) -> (ROW) : i32 {
            ttng.wait_barrier %full, %i : BARRIER
            %row = ttg.local_load %slot : ROW_BUFFER -> ROW
            wl.release %empty, %true : BARRIER
            %next = arith.addi %so_far, %row : ROW
            scf.yield %next : ROW
        }
        %out = ttg.local_alloc %sum : (ROW) -> ROW_BUFFER
        ttng.async_tma_copy_local_to_global %rows[%c3, %c0] %out : DESCRIPTOR, ROW_BUFFER
        ttng.async_tma_store_wait {pendings = 0 : i32}
        ttg.local_dealloc %out : ROW_BUFFER
        wl.role_barrier // of the consumers
        wl.end_role
    }, {
        scf.for %i = %c0 to %c3 step %c1 : i32 {
            %previous = arith.xori %i, %c1 : i32
            ttng.wait_barrier %empty, %previous : BARRIER
            ttng.barrier_expect %full, 32, %true : BARRIER
            ttng.async_tma_copy_global_to_local %rows[%i, %c0] %slot, %full, %true : DESCRIPTOR, BARRIER -> ROW_BUFFER
        }
        wl.role_barrier
        wl.end_role
    }) : () -> ()"#;

fn replacing(kernel: &str, old: &str, new: &str) -> String {
    assert!(kernel.contains(old), "{old}");
    ttgir(&kernel.replace(old, new))
}

#[test]
fn roles_hand_tiles_over_through_mbarriers() {
    let sums: Vec<i32> = (0..8).map(|column| column + (8 + column) + (16 + column)).collect();
    assert_eq!(check_module(&ttgir(SUM_OF_ROWS))[24..], sums);
}

#[test]
fn a_missing_wait_or_arrival_is_an_error() {
    for (old, new, place, message) in [
        ("ttng.wait_barrier %full, %i : BARRIER", "", "ttg.local_load", "copy may still be writing"),
        ("ttng.wait_barrier %empty, %previous : BARRIER", "", "global_to_local", "copy may still be writing"),
        ("ttng.async_tma_store_wait {pendings = 0 : i32}", "", "local_dealloc", "store may still be reading"),
        ("wl.release %empty, %true", "wl.release %empty, %false", "wait_barrier %empty", "deadlock"),
        ("%full, 32", "%full, 64", "wait_barrier %empty", "deadlock"),
        ("wl.role_barrier // of the consumers", "", "wl.role_barrier", "deadlock"),
        ("%empty, 4", "%empty, 1", "wl.release", "4 arrivals at an mbarrier whose phase lacks 1"),
        ("ttng.init_barrier %full, 1 : BARRIER", "", "barrier_expect", "not initialised"),
    ] {
        assert_module_fails(&replacing(SUM_OF_ROWS, old, new), place, message);
    }
}

#[test]
fn a_slot_that_is_released_too_early_is_overwritten() {
    let (read, release) = ("%row = ttg.local_load %slot : ROW_BUFFER -> ROW", "wl.release %empty, %true : BARRIER");
    let swapped = replacing(&SUM_OF_ROWS.replace(release, ""), read, &format!("{release}\n{read}"));
    assert_module_fails(&swapped, "ttg.local_load", "copy may still be writing");
}

#[test]
fn a_tcgen05_dot_holds_its_memory_until_its_barrier_is_waited_for() {
    let kernel = "let %ones = 1.0 : FACTOR
        %a = ttg.local_alloc %ones : (FACTOR) -> SHARED
        %acc = ttng.tmem_alloc : () -> TMEM
        %done = ttg.local_alloc : () -> BARRIER
        ttng.init_barrier %done, 1 : BARRIER
        ttng.tc_gen5_mma %a, %a, %acc, %false, %true {is_async} : SHARED, SHARED, TMEM
        ttng.tc_gen5_mma %a, %a, %acc, %true, %true, %done[%true] {is_async} : SHARED, SHARED, TMEM, BARRIER
        ttng.wait_barrier %done, %c0 : BARRIER
        ttg.local_dealloc %a : SHARED
        expect ttng.tmem_load %acc : TMEM -> LANES => 128.0 : LANES";
    check_module(&ttgir(kernel));
    let no_wait = kernel.replace("ttng.wait_barrier %done, %c0 : BARRIER", "");
    assert_module_fails(&ttgir(&no_wait), "local_dealloc", "may still be reading");
    assert_module_fails(&replacing(&no_wait, "ttg.local_dealloc %a : SHARED", ""), "tmem_load", "may still be writing");
    assert_module_fails(&replacing(kernel, "%done[%true]", "%done[%false]"), "wait_barrier", "deadlock");
}
