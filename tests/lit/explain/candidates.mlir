// The scheduler's own schedules, and those that lost.

// RUN: warploom explain %S/../../corpus/ttir/matmul_bf16_wide.ttir --num-warps 8 | FileCheck %s --check-prefix=MATMUL
// MATMUL:      Schedule: 1 pipelined loop; persistent
// MATMUL:        `a` has 3 slots of 128x64 bf16, 48 KiB in all
// MATMUL:        producer, {{.*}} | consumers, 8 warps
// MATMUL:        copy `a` by TMA
// MATMUL:        | release `a`, `b` of trip i-1
// MATMUL:      Candidate schedules
// MATMUL-NEXT:   lost: {{.*}} take turns
// MATMUL-NEXT:     no loop ends in a chained dot
// MATMUL-NEXT:   lost: a producer and a late dot
// MATMUL-NEXT:     for the same reason
// MATMUL-NEXT:   won: a producer{{$}}
// MATMUL-NEXT:     it needs about {{[0-9]+}} registers in a thread

// RUN: warploom explain %S/../../corpus/ttir/matmul_bf16_wide.ttir --num-warps 8 --num-stages 4 --no-specialize \
// RUN:   | FileCheck %s --check-prefix=ONE
// ONE:      one role, 8 warps
// ONE:      wait for the copies{{$}}
// ONE:      wait for the dot of trip i-1
// ONE:      copy `a` by cp.async for trip i+3
// ONE:      the options forbid more warps
// ONE:      won: one role with rings

// RUN: warploom explain %S/../../corpus/ttir/matmul_bf16_wide.ttir --num-warps 8 --target sm_100 \
// RUN:   | FileCheck %s --check-prefix=BLACKWELL
// BLACKWELL: start the dot (`a` x `b`)
// BLACKWELL: wait for the dot of trip i-1

// RUN: warploom explain %S/../../corpus/ttir/causal_attention.ttir --num-warps 8 --num-stages 8 \
// RUN:   | FileCheck %s --check-prefix=ATTENTION
// ATTENTION: | wait for this warpgroup's turn
// ATTENTION: | start dot 1 ({{.*}} x `k`){{$}}
// ATTENTION: | start dot 2 (registers x `v`) for trip i-1
// ATTENTION: | wait for dot 1{{$}}
// ATTENTION: | arithmetic: {{.*}}reduction
// ATTENTION: | wait for dot 2 of trip i-1
// ATTENTION: won: {{.*}} take turns

// RUN: warploom explain %S/../../corpus/ttir/matmul_f16_odd.ttir | FileCheck %s --check-prefix=OBSTACLE
// OBSTACLE:      lost: {{.*}} take turns
// OBSTACLE-NEXT:   line 70 (x, kernels.py:26:66):

// A loop that waits for each copy at once overlaps nothing.
// RUN: warploom explain %S/../../corpus/ttir/persistent_bf16.ttir --num-warps 8 --num-stages 1 --no-specialize \
// RUN:   | FileCheck %s --check-prefix=NONE
// NONE: Schedule: no pipelined loop
