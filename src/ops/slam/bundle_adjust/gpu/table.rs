use crate::error::Result;
use crate::runtime::{Buffer, Recording};

/// Lists of numbers that the host plans and kernels follow, one after another.
#[derive(Default)]
pub struct Table(Vec<u32>);

impl Table {
    /// Where the next entry goes.
    pub fn end(&self) -> usize {
        self.0.len()
    }

    pub fn push<const N: usize>(&mut self, entry: [usize; N]) {
        self.0.extend(entry.map(|number| number as u32));
    }

    pub fn upload(self, recording: &Recording, what: &str) -> Result<Buffer> {
        // Not scratch memory, which earlier commands of the recording may have yet to use.
        let buffer = recording.device().allocate(what, 4 * self.0.len())?;
        recording.device().write(&buffer, bytemuck::cast_slice(&self.0))?;
        Ok(buffer)
    }
}
