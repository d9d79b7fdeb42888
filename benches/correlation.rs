//! Wall time of the correlation ops, with the inputs on the device.
//!
//! The inputs are generated. To time your own as well, set `ANYOPS_CORRELATION_CASE` to the path of a case file.

use std::cell::LazyCell;

use anyops::case::{Case, Target};
use anyops::ndarray::Array4;
use anyops::{CorrelationMethod, CorrelationOptions, Device, DeviceOptions, Error, Float, Recording, Tensor, f16};
use anyops_synthetic::Generator;
use criterion::{Criterion, criterion_group, criterion_main};

/// The shape of both maps, and the radius.
type Workload = ([usize; 4], usize);

const LEVELS: usize = 4;
const DROID: Workload = ([48, 128, 48, 64], 3);
const RAFT: Workload = ([1, 256, 55, 128], 4);
const RAFT_1080P: Workload = ([1, 256, 135, 240], 4);
const RAFT_4K: Workload = ([1, 256, 270, 480], 4);

/// A workload on a device of its own, whose memory is then the workload's.
struct Inputs<T> {
    device: Device,
    fmap1: Tensor<T>,
    fmap2: Tensor<T>,
    coords: Tensor<f32>,
    options: CorrelationOptions,
}

impl<T: Float> Inputs<T> {
    fn new((shape, radius): Workload, method: CorrelationMethod, narrow: fn(f32) -> T) -> Self {
        let device = Device::open(DeviceOptions::new()).unwrap_or_else(|error| panic!("{error}"));
        let mut generator = Generator::new(0);
        let [fmap1, fmap2] = [(); 2].map(|()| device.upload(&generator.noise(shape).mapv(narrow)).unwrap());
        let coords = device.upload(&generator.flow(shape[0], shape[2], shape[3])).unwrap();
        Self { device, fmap1, fmap2, coords, options: CorrelationOptions::new(radius, LEVELS).method(method) }
    }

    fn with_coords(self, coords: &Array4<f32>) -> Self {
        Self { coords: self.device.upload(coords).unwrap(), ..self }
    }

    fn run<O>(&self, ops: impl FnOnce(&mut Recording) -> Result<O, Error>) -> O {
        let mut recording = self.device.record();
        let outputs = ops(&mut recording).unwrap();
        recording.finish().unwrap();
        outputs
    }

    fn correlate(&self) -> Tensor<T> {
        self.run(|ops| ops.correlation(&self.fmap1, &self.fmap2, &self.coords, self.options.clone()))
    }

    fn build(&self) -> anyops::CorrelationPyramid<T> {
        self.run(|ops| ops.correlation_pyramid(&self.fmap1, &self.fmap2, self.options.clone()))
    }
}

/// Makes the inputs only if the benchmark is chosen, and returns them if it was.
fn bench<I, O>(criterion: &mut Criterion, name: &str, make: impl Fn() -> I, work: impl Fn(&I) -> O) -> Option<I> {
    let mut inputs = None;
    criterion.bench_function(name, |bencher| {
        let inputs = inputs.get_or_insert_with(&make);
        bencher.iter(|| drop(work(inputs)));
    });
    inputs
}

fn on_demand(criterion: &mut Criterion) {
    let inputs = |workload| Inputs::new(workload, CorrelationMethod::OnDemand, |value| value);
    for (name, workload) in [("droid", DROID), ("raft", RAFT), ("raft-1080p", RAFT_1080P), ("raft-4k", RAFT_4K)] {
        if let Some(used) = bench(criterion, &format!("on-demand/{name}"), || inputs(workload), Inputs::correlate) {
            println!(
                "Peak device memory, inputs and output included: {} MB\n",
                used.device.memory_use().peak / 1_000_000
            );
        }
    }
    let scattered = || inputs(RAFT).with_coords(&Generator::new(1).scattered([1, 55, 128], [55, 128]));
    bench(criterion, "on-demand/raft-scattered", scattered, Inputs::correlate);
    for (name, workload) in [("droid", DROID), ("raft", RAFT)] {
        let with_gradient = || {
            let inputs = inputs(workload);
            (inputs.correlate(), inputs)
        };
        bench(criterion, &format!("backward/{name}"), with_gradient, |(grad, on)| {
            on.run(|ops| ops.correlation_backward(grad, &on.fmap1, &on.fmap2, &on.coords, on.options.clone()))
        });
    }
}

fn volumes<T: Float>(criterion: &mut Criterion, name: &str, workload: Workload, narrow: fn(f32) -> T) {
    let ([batch, _, height, width], radius) = workload;
    let inputs = LazyCell::new(|| Inputs::new(workload, CorrelationMethod::Volume, narrow));
    bench(criterion, &format!("build/{name}"), || &*inputs, |on| on.build());
    let in_one_submission = |on: &&Inputs<T>| {
        on.run(|ops| {
            let pyramid = ops.correlation_pyramid(&on.fmap1, &on.fmap2, on.options.clone())?;
            (0..12).map(|_| ops.pyramid_lookup(&pyramid, &on.coords)).collect::<Result<Vec<_>, _>>()
        })
    };
    bench(criterion, &format!("build-and-12-lookups/{name}/one-wait"), || &*inputs, in_one_submission);
    bench(
        criterion,
        &format!("build-and-12-lookups/{name}/each-waited-for"),
        || &*inputs,
        |on| {
            let pyramid = on.build();
            (0..12).for_each(|_| drop(on.run(|ops| ops.pyramid_lookup(&pyramid, &on.coords))));
        },
    );
    bench(
        criterion,
        &format!("lookup/{name}"),
        || inputs.build(),
        |pyramid| inputs.run(|ops| ops.pyramid_lookup(pyramid, &inputs.coords)),
    );
    let most_edges: Vec<_> = (0..batch).filter(|edge| edge % 8 != 7).collect();
    bench(
        criterion,
        &format!("select/{name}"),
        || inputs.build(),
        |pyramid| inputs.run(|ops| ops.pyramid_select(pyramid, &most_edges)),
    );
    let planes: Vec<_> = (0..LEVELS).map(|level| [height >> level, width >> level]).collect();
    bench(
        criterion,
        &format!("lookup-backward/{name}"),
        || inputs.correlate(),
        |grad| inputs.run(|ops| ops.correlation_lookup_backward(grad, &planes, &inputs.coords, radius)),
    );
}

fn pyramids(criterion: &mut Criterion) {
    volumes(criterion, "raft", RAFT, |value| value);
    volumes(criterion, "droid-f16", DROID, f16::from_f32);
}

fn own_case(criterion: &mut Criterion) {
    let Some(path) = std::env::var_os("ANYOPS_CORRELATION_CASE") else { return };
    let case = Case::read(&path).unwrap_or_else(|error| panic!("{error}"));
    let device = Device::shared().unwrap_or_else(|error| panic!("{error}"));
    let prepared = case.prepare(Target::Device(&device)).unwrap_or_else(|error| panic!("{error}"));
    criterion.bench_function("own-case", |bencher| {
        bencher.iter_custom(|runs| {
            let timing = prepared.time((runs as usize).try_into().unwrap()).unwrap();
            std::time::Duration::from_secs_f64(timing.wall_us * 1e-6 * runs as f64)
        });
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = on_demand, pyramids, own_case
}
criterion_main!(benches);
