// RUN: warploom-opt %s -convert-triton-to-tritongpu='target=cuda:90 num-ctas=4' | FileCheck %s

// Thread blocks cut the slowest dimension first, and those left over hold copies.
// CHECK: #blocked = {{.*}} CTAsPerCGA = [4, 1], CTASplitNum = [4, 1], CTAOrder = [1, 0]}>
// CHECK: #blocked1 = {{.*}} CTAsPerCGA = [2, 2], CTASplitNum = [2, 2], CTAOrder = [1, 0]}>
// CHECK: #blocked2 = {{.*}} CTAsPerCGA = [4], CTASplitNum = [2], CTAOrder = [0]}>
// CHECK: "ttg.num-ctas" = 4 : i32
tt.func @cuts(%tall: tensor<64x64xf32>, %flat: tensor<2x64xf32>, %tiny: tensor<2xf32>) {
  tt.return
}
