//! The ROI and box ops at the sizes of real models. Times are wall times, with the inputs already on the device.

use anyops::ndarray::Array2;
use anyops::{
    CropDialect, CropOptions, Device, Error, IouOptions, MultiScaleOptions, NmsOptions, Recording, RoiAlignOptions,
    SoftNmsMethod, cpu,
};
use anyops_synthetic::Generator;
use criterion::{Criterion, criterion_group, criterion_main};

const IMAGE: [f32; 2] = [1344.0, 800.0];

fn device() -> Device {
    Device::shared().unwrap_or_else(|error| panic!("{error}"))
}

fn time<T>(criterion: &mut Criterion, name: &str, record: impl Fn(&mut Recording) -> Result<T, Error>) {
    let device = device();
    criterion.bench_function(name, |bencher| {
        bencher.iter(|| {
            let mut recording = device.record();
            let outputs = record(&mut recording).unwrap();
            recording.finish().unwrap();
            outputs
        });
    });
}

fn regions(criterion: &mut Criterion) {
    let (device, mut generator) = (device(), Generator::new(0));
    let shape = [1, 1024, 50, 84];
    let maps = generator.noise(shape);
    let (features, channels_last) = (device.upload(&maps).unwrap(), device.upload_channels_last(&maps).unwrap());
    let rois = device.upload(&generator.rois(1000, 1, IMAGE, 32.0..600.0)).unwrap();
    let gradient = device.upload(&generator.noise((1000, 1024, 7, 7))).unwrap();
    let align = || RoiAlignOptions::new([7, 7]).spatial_scale(1.0 / 16.0);
    let pool = || anyops::RoiPoolOptions::new([7, 7]).spatial_scale(1.0 / 16.0);
    let crop = || CropOptions::new([7, 7], CropDialect::NeuralMotifs).spatial_scale(1.0 / 16.0);
    time(criterion, "roi_align", |ops| ops.roi_align(&features, &rois, align()));
    time(criterion, "roi_align/channels_last", |ops| ops.roi_align(&channels_last, &rois, align()));
    time(criterion, "roi_align/backward", |ops| ops.roi_align_backward(&gradient, shape, &rois, align()));
    time(criterion, "roi_pool", |ops| ops.roi_pool(&features, &rois, pool()));
    time(criterion, "roi_pool/backward", |ops| ops.roi_pool_backward(&gradient, &features, &rois, pool()));
    time(criterion, "crop_and_resize", |ops| ops.crop_and_resize(&features, &rois, crop()));

    let levels =
        [0, 1, 2, 3].map(|level| device.upload(&generator.noise((2, 256, 200 >> level, 336 >> level))).unwrap());
    let rois = device.upload(&generator.rois(2000, 2, IMAGE, 16.0..700.0)).unwrap();
    let pyramid = || MultiScaleOptions::new([7, 7], [0.25, 0.125, 0.0625, 0.03125]).sampling_ratio(2);
    time(criterion, "multi_scale_roi_align", |ops| ops.multi_scale_roi_align(&levels, &rois, pyramid()));
}

fn suppression(criterion: &mut Criterion) {
    let (device, mut generator) = (device(), Generator::new(0));
    let upload = |(boxes, scores): (Array2<f32>, anyops::ndarray::Array1<f32>)| {
        (device.upload(&boxes).unwrap(), device.upload(&scores).unwrap())
    };
    for count in [1000, 12_000, 100_000] {
        let (boxes, scores) = upload(generator.detections(count));
        time(criterion, &format!("nms/{count}"), |ops| ops.nms(&boxes, Some(&scores), None, 0.7));
    }

    // FactorizableNet clusters the union boxes of all pairs of 256 objects.
    let (objects, confidence) = (generator.rois(256, 1, IMAGE, 24.0..400.0), generator.noise(256) + 1.0);
    let unions = Array2::from_shape_fn((256 * 256, 4), |(pair, side)| {
        let [a, b] = [pair / 256, pair % 256].map(|object| objects[[object, 1 + side]]);
        if side < 2 { a.min(b) } else { a.max(b) }
    });
    let (boxes, scores) =
        upload((unions, (0..256 * 256).map(|pair| confidence[pair / 256] * confidence[pair % 256]).collect()));
    let clustering = || NmsOptions::new(0.5).offset(1.0).inclusive(true).owner(true);
    time(criterion, "nms/owner/65536", |ops| ops.nms(&boxes, Some(&scores), None, clustering()));

    let (boxes, scores) = upload(generator.rotated_detections(10_000));
    time(criterion, "nms_rotated/10000", |ops| ops.nms_rotated(&boxes, Some(&scores), None, 0.3));
    let (boxes, scores) = upload(generator.detections(1000));
    time(criterion, "soft_nms/1000", |ops| ops.soft_nms(&boxes, &scores, SoftNmsMethod::Linear));
    time(criterion, "box_iou/1000x1000", |ops| ops.box_iou(&boxes, &boxes, IouOptions::new()));
}

/// Where the device overtakes the CPU, for boxes that start and end on the host.
fn crossover(criterion: &mut Criterion) {
    let device = device();
    for count in [300, 1000, 2000, 4000] {
        let (boxes, scores) = Generator::new(0).detections(count);
        criterion.bench_function(&format!("arrays/cpu/{count}"), |bencher| {
            bencher.iter(|| cpu::nms(&boxes, Some(&scores), None, 0.7).unwrap())
        });
        criterion.bench_function(&format!("arrays/device/{count}"), |bencher| {
            bencher.iter(|| device.nms(&boxes, Some(&scores), None, 0.7).unwrap())
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20);
    targets = regions, suppression, crossover
}
criterion_main!(benches);
