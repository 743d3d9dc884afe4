//! Large zeroed tables of cache lines.

use memmap2::MmapMut;

use crate::error::{Error, Result};

/// Eight words that one memory access brings.
pub type Line = [u64; 8];

/// A table of lines. It is mapped rather than allocated so that it is aligned, is returned to the
/// system when dropped, and can have huge pages, without which each access also misses the TLB.
pub struct Lines(MmapMut);

impl Lines {
    pub fn zeroed(count: usize) -> Result<Self> {
        let bytes = count.saturating_mul(size_of::<Line>());
        let map = MmapMut::map_anon(bytes)
            .map_err(|error| Error::data(format_args!("no memory for {bytes} more bytes: {error}")))?;
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self(map))
    }
}

impl std::ops::Deref for Lines {
    type Target = [Line];

    #[inline(always)]
    fn deref(&self) -> &[Line] {
        bytemuck::cast_slice(&self.0)
    }
}

impl std::ops::DerefMut for Lines {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Line] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
