//! An array of words, zero at first, that keeps in a temporary file what its budget cannot hold.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::sorter::Room;
use crate::algo::forest::Cells;
use crate::error::{Context, Result};

const PAGE: usize = 512;

struct Slot {
    page: u64,
    dirty: bool,
    words: Box<[u64; PAGE]>,
}

/// Each page has one slot that it can be in. A slot takes memory only once it is used.
pub struct Paged {
    slots: hashbrown::HashMap<u64, Slot>,
    max_slots: u64,
    room: Room,
    file: Option<File>,
}

impl Paged {
    pub fn new(room: Room) -> Self {
        Self {
            slots: hashbrown::HashMap::new(),
            max_slots: (room.bytes / (PAGE * 8 + 96)).max(1) as u64,
            room,
            file: None,
        }
    }

    #[inline]
    fn slot(&mut self, index: u64) -> Result<&mut Slot> {
        let page = index / PAGE as u64;
        let slot = self.slots.entry(page % self.max_slots).or_insert_with(|| Slot {
            page,
            dirty: false,
            words: Box::new([0; PAGE]),
        });
        if slot.page != page {
            let offset = |page: u64| page.saturating_mul(PAGE as u64 * 8);
            let file = self.room.file(&mut self.file).at(&self.room)?;
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut slot.words[..]);
            if slot.dirty {
                file.write_all_at(bytes, offset(slot.page)).at(&self.room)?;
            }
            match file.read_exact_at(bytes, offset(page)) {
                Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => bytes.fill(0),
                read => read.at(&self.room)?,
            }
            (slot.page, slot.dirty) = (page, false);
        }
        Ok(slot)
    }
}

impl Cells for Paged {
    fn get(&mut self, index: u64) -> Result<u64> {
        Ok(self.slot(index)?.words[index as usize % PAGE])
    }

    fn set(&mut self, index: u64, value: u64) -> Result<()> {
        let slot = self.slot(index)?;
        (slot.words[index as usize % PAGE], slot.dirty) = (value, true);
        Ok(())
    }
}
