use super::fill;
use crate::error::{Result, within_limit};
use crate::runtime::{Buffer, Dispatch, LOAD, Params, Recording};

/// `SCAN_BLOCK` in `workgroup_scan.wgsl`.
const BLOCK: usize = 2048;
const MAX_BLOCKS: usize = 16_384;

/// Exclusive prefix sums, in two dispatches that never wait for each other's workgroups.
///
/// The caller's kernels say what is summed and what is done with the sums: see `scan_totals.wgsl`. That makes a
/// compaction a scan of flags, with no buffer in between.
pub(crate) struct Scan {
    block_totals: Buffer,
    workgroups: usize,
}

impl Scan {
    pub const MAX_ITEMS: usize = BLOCK * MAX_BLOCKS;

    /// Sums the blocks with `totals`, a kernel made from `scan_totals.wgsl`. Its last binding is added here.
    pub fn start<P: Params>(
        recording: &mut Recording,
        totals: Dispatch<'_, P>,
        segments: usize,
        items: usize,
    ) -> Result<Self> {
        let scan = Self::allocate(recording, segments, items)?;
        totals.write(&scan.block_totals).run(recording, scan.workgroups)?;
        Ok(scan)
    }

    /// Starts with totals of zero, for the kernel that makes the items to add to. That saves reading them twice.
    pub fn start_at_zero(recording: &mut Recording, segments: usize, items: usize) -> Result<Self> {
        let scan = Self::allocate(recording, segments, items)?;
        fill(recording, &scan.block_totals, 0..scan.workgroups, 0)?;
        Ok(scan)
    }

    fn allocate(recording: &mut Recording, segments: usize, items: usize) -> Result<Self> {
        within_limit("the number of items in a scan", items, Self::MAX_ITEMS)?;
        let workgroups = segments * items.div_ceil(BLOCK);
        Ok(Self { block_totals: recording.scratch("the totals of a scan", 4 * workgroups)?, workgroups })
    }

    /// The binding that a kernel made from `scan_apply.wgsl` takes at the same place, also as writable.
    pub fn block_totals(&self) -> &Buffer {
        &self.block_totals
    }

    pub fn apply<P: Params>(&self, recording: &mut Recording, apply: Dispatch<'_, P>) -> Result<()> {
        recording.make_room(self.workgroups, 4 * BLOCK as u64 * LOAD);
        apply.run(recording, self.workgroups)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{device, download, scrambled, upload};
    use super::Scan;
    use crate::runtime::{kernel, params};

    params! {
        struct SumParams { segments: u32, items: u32 }
    }

    kernel!(TOTALS: SumParams = ["common/workgroup_scan", "tests/scan", "primitives/scan_totals"]);
    kernel!(APPLY: SumParams = ["common/workgroup_scan", "tests/scan", "primitives/scan_apply"]);

    #[test]
    fn gives_each_item_the_sum_before_it_and_the_total() {
        for (segments, items) in [(1, 1), (3, 255), (2, 2048), (5, 2049), (1, 600_000)] {
            let values: Vec<u32> = (0..segments * items).map(|index| scrambled(index) % 100).collect();
            let (input, output) = (upload(&values), upload(&vec![[0_u32; 2]; values.len()]));
            let params = SumParams { segments: segments as u32, items: items as u32 };
            let mut recording = device().record();
            let scan = Scan::start(&mut recording, TOTALS.with(params).read(&input), segments, items).unwrap();
            let apply = APPLY.with(params).read(&input).write(scan.block_totals()).write(&output);
            scan.apply(&mut recording, apply).unwrap();
            recording.finish().unwrap();

            let mut wanted = vec![];
            for segment in values.chunks(items) {
                let (mut before, total) = (0, segment.iter().sum());
                for value in segment {
                    wanted.push([before, total]);
                    before += value;
                }
            }
            assert!(download::<[u32; 2]>(&output, values.len()) == wanted, "{segments} segments of {items}");
        }
    }
}
