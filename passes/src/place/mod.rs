//! The last passes, which give buffers their addresses and place the barriers that those need.

pub mod allocate_shared;
pub mod allocate_tensor_memory;
pub mod marks;
pub mod place_barriers;
