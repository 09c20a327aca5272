//! What a kernel takes of a multiprocessor, counted from what is live at each op.
//!
//! | Resource | Counted by |
//! |---|---|
//! | A thread's registers | [`registers`] |
//! | Bytes of shared memory | [`live_ranges`], with which the allocator also places the buffers |
//! | Bytes that do not lower occupancy | [`occupancy`] |
//! | Columns of tensor memory | `tensor_columns`, over the same live ranges |
//!
//! [`Budget`](warploom_dialect::budget::Budget) turns the counts into thread blocks and registers for each role. It is in
//! the dialect, since lowering and the library's choosers need it too.

pub mod live_ranges;
pub mod occupancy;
pub mod registers;
pub(crate) mod tensor_columns;
