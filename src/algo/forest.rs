//! Union-find, with one word a document.

use crate::error::Result;

/// An array of words that are zero at first.
pub trait Cells {
    fn get(&mut self, index: u64) -> Result<u64>;
    fn set(&mut self, index: u64, value: u64) -> Result<()>;
}

/// A linked node's cell is this flag, a small label and its parent. A root's is its size.
const LINKED: u64 = 1 << 63;
const LABEL_SHIFT: u32 = 52;

/// Nodes are numbered below this.
pub const MAX_NODES: u64 = 1 << LABEL_SHIFT;

pub struct Forest<C>(pub C);

impl<C: Cells> Forest<C> {
    /// A node's parent and the label of that link, unless it is a root.
    pub fn parent(&mut self, node: u64) -> Result<Option<(u64, u16)>> {
        let cell = self.0.get(node)?;
        Ok((cell & LINKED != 0).then_some((cell % MAX_NODES, ((cell ^ LINKED) >> LABEL_SHIFT) as u16)))
    }

    /// Makes `parent` the parent of `node`. The label has at most 11 bits.
    pub fn link(&mut self, node: u64, parent: u64, label: u16) -> Result<()> {
        self.0.set(node, LINKED | u64::from(label) << LABEL_SHIFT | parent)
    }

    pub fn root(&mut self, mut node: u64) -> Result<u64> {
        while let Some((parent, label)) = self.parent(node)? {
            let Some((grandparent, _)) = self.parent(parent)? else { return Ok(parent) };
            self.link(node, grandparent, label)?;
            node = grandparent;
        }
        Ok(node)
    }

    /// Joins two trees under the lower root.
    pub fn unite(&mut self, one: u64, other: u64) -> Result<()> {
        let (one, other) = (self.root(one)?, self.root(other)?);
        if one == other { Ok(()) } else { self.link(one.max(other), one.min(other), 0) }
    }

    /// Counts one more member under a root, once all links are made.
    pub fn count(&mut self, root: u64) -> Result<()> {
        let size = self.0.get(root)?;
        self.0.set(root, size + 1)
    }

    pub fn size(&mut self, root: u64) -> Result<u64> {
        self.0.get(root)
    }
}
