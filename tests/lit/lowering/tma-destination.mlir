// On consumer Blackwell, a TMA load that names the cluster's shared memory would become a call.
// RUN: warploom compile %S/../../corpus/ttir/persistent_bf16.ttir --target sm_120 --num-warps 8 --num-stages 1 | FileCheck %s
// RUN: warploom compile %S/../../corpus/ttir/persistent_bf16.ttir --target sm_121 --num-warps 8 --num-stages 1 | FileCheck %s
// CHECK-NOT: shared::cluster
// CHECK: cp.async.bulk.tensor.2d.shared::cta.global
// CHECK-NOT: shared::cluster
