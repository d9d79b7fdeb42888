use super::fill;
use crate::error::{Result, within_limit};
use crate::runtime::{Buffer, Dispatch, Kernel, Params, Recording, Work};

/// `SCAN_BLOCK` in `workgroup_scan.wgsl`.
const BLOCK: usize = 2048;
const MAX_BLOCKS: usize = 16_384;

/// Declares the [`ScanKernels`] of a client: a file that says what is summed, and what is done with the sums. See
/// `scan_totals.wgsl`. That makes a compaction a scan of flags, with no buffer in between.
macro_rules! scan {
    ($name:ident: $params:ident = $file:literal) => {
        static $name: $crate::primitives::ScanKernels<$params> =
            $crate::primitives::ScanKernels { totals: &$name::TOTALS, apply: &$name::APPLY };

        #[expect(non_snake_case, reason = "the kernels take the scan's name")]
        mod $name {
            $crate::runtime::kernel!(pub TOTALS: super::$params = $file + "primitives/scan_totals");
            $crate::runtime::kernel!(pub APPLY: super::$params = $file + "primitives/scan_apply");
        }
    };
}
pub(crate) use scan;

/// The halves of a scan. Both take all the client's buffers.
pub(crate) struct ScanKernels<P: 'static> {
    pub totals: &'static Kernel<P>,
    pub apply: &'static Kernel<P>,
}

impl<P: Params> ScanKernels<P> {
    /// Exclusive prefix sums, in two dispatches that never wait for each other's workgroups.
    pub fn run<'a>(
        &self,
        recording: &mut Recording,
        segments: usize,
        items: usize,
        bind: impl Fn(&'static Kernel<P>) -> Dispatch<'a, P>,
    ) -> Result<()> {
        Scan::start(recording, bind(self.totals), segments, items)?.apply(recording, bind(self.apply))
    }
}

/// A scan between its halves, for clients that count their items on the way, or that apply the sums several times.
pub(crate) struct Scan {
    block_totals: Buffer,
    workgroups: usize,
}

impl Scan {
    pub const MAX_ITEMS: usize = BLOCK * MAX_BLOCKS;

    pub fn start<P: Params>(
        recording: &mut Recording,
        totals: Dispatch<'_, P>,
        segments: usize,
        items: usize,
    ) -> Result<Self> {
        let scan = Self::allocate(recording, segments, items)?;
        totals.write("block_totals", &scan.block_totals).run(recording, scan.workgroups)?;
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

    pub fn block_totals(&self) -> &Buffer {
        &self.block_totals
    }

    pub fn apply<P: Params>(&self, recording: &mut Recording, apply: Dispatch<'_, P>) -> Result<()> {
        recording.spend(self.workgroups, Work::Loads(4 * BLOCK as u64));
        apply.write("block_totals", &self.block_totals).run(recording, self.workgroups)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{device, download, scrambled, upload};
    use crate::wgsl::tests::scan::Params as SumParams;

    scan!(SUMS: SumParams = "tests/scan");

    #[test]
    fn gives_each_item_the_sum_before_it_and_the_total() {
        for (segments, items) in [(1, 1), (3, 255), (2, 2048), (5, 2049), (1, 600_000)] {
            let values: Vec<u32> = (0..segments * items).map(|index| scrambled(index) % 100).collect();
            let (input, output) = (upload(&values), upload(&vec![[0_u32; 2]; values.len()]));
            let params = SumParams { segments: segments as u32, items: items as u32 };
            let mut recording = device().record();
            SUMS.run(&mut recording, segments, items, |kernel| {
                kernel.with(params).read("values", &input).write("sums", &output)
            })
            .unwrap();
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
