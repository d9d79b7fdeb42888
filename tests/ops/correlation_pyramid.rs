use anyops::CorrelationMethod::{Auto, OnDemand, Volume};
use anyops::ndarray::{Axis, s};
use anyops::{CorrelationMethod, CorrelationOptions, Device, DeviceOptions, Error, cpu, f16};
use anyops_synthetic::Generator;

use crate::common::{Feature, assert_close, cramped, device, open};
use crate::correlation::Inputs;

/// Builds two pyramids, appends one to the other, selects from that, and compares a lookup after each step.
fn edit<T: Feature>(device: &Device, methods: [CorrelationMethod; 2]) -> CorrelationMethod {
    // An odd number of elements, so that edges of f16 share words. One edge's level 0 is over half a small buffer.
    let Inputs { fmap1, fmap2, coords } = Inputs::new(0, [5, 6, 15, 21], [23, 25]);
    // Small, as volumes of f16 are rounded twice.
    let options = CorrelationOptions::new(4, 3).scale(0.1);
    let (fmap1, fmap2) = (fmap1.mapv(T::from_f32), fmap2.mapv(T::from_f32));
    let wanted = cpu::correlation(&fmap1, &fmap2, &coords, options.clone()).unwrap();
    let [old, new] = [(0..3, methods[0]), (3..5, methods[1])].map(|(edges, method)| {
        let [first, second] = [&fmap1, &fmap2].map(|maps| maps.slice(s![edges.clone(), .., .., ..]));
        device.correlation_pyramid(&first, &second, options.clone().method(method)).unwrap()
    });
    let mut recording = device.record();
    let all = recording.pyramid_append(&old, &new).unwrap();
    let some = recording.pyramid_select(&all, &[4, 1, 2, 3, 1]).unwrap();
    let none = recording.pyramid_select(&some, &[]).unwrap();
    let refilled = recording.pyramid_append(&none, &new).unwrap();
    recording.finish().unwrap();
    for (pyramid, edges) in [
        (&old, &[0, 1, 2][..]),
        (&all, &[0, 1, 2, 3, 4]),
        (&some, &[4, 1, 2, 3, 1]),
        (&none, &[]),
        (&refilled, &[3, 4]),
    ] {
        assert_eq!(pyramid.len(), edges.len());
        let got = device.pyramid_lookup(pyramid, &coords.select(Axis(0), edges)).unwrap();
        assert_close(&got, &wanted.select(Axis(0), edges));
    }
    if let Some(volumes) = all.volumes() {
        for (got, wanted) in volumes.iter().zip(cpu::correlation_pyramid(&fmap1, &fmap2, options).unwrap()) {
            assert_close(&got.download().unwrap(), &wanted.into_dyn());
        }
    }
    some.method()
}

#[test]
fn edges_can_be_appended_and_selected() {
    assert_eq!(edit::<f32>(device(), [Auto, Volume]), Volume);
    assert_eq!(edit::<f32>(cramped(), [Volume, Volume]), Volume);
    assert_eq!(edit::<f16>(cramped(), [Volume, Volume]), Volume);
    assert_eq!(edit::<f16>(device(), [OnDemand, OnDemand]), OnDemand);
    assert_eq!(edit::<f32>(device(), [Volume, OnDemand]), OnDemand);
}

#[test]
fn pooled_frames_can_be_paired_anew() {
    let Inputs { fmap1, fmap2, coords } = Inputs::new(1, [4, 6, 9, 11], [10, 12]);
    let (options, ii, jj) = (CorrelationOptions::new(3, 2).method(OnDemand), [3, 0, 0, 1], [0, 2, 3, 1]);
    let frames = device().correlation_pyramid(&fmap1, &fmap2, options.clone()).unwrap();
    let mut recording = device().record();
    let edges = recording.pyramid_pair(&frames, &ii, &jj).unwrap();
    recording.finish().unwrap();
    let wanted = cpu::correlation(&fmap1, &fmap2, &coords, options.frames(ii, jj)).unwrap();
    assert_close(&device().pyramid_lookup(&edges, &coords).unwrap(), &wanted);
}

#[test]
fn auto_builds_volumes_up_to_the_budget() {
    let Inputs { fmap1, fmap2, .. } = Inputs::new(2, [2, 3, 4, 5], [6, 7]);
    let method = |options| device().correlation_pyramid(&fmap1, &fmap2, options).unwrap().method();
    let bytes = 4 * 2 * (4 * 5) * (6 * 7 + 3 * 3);
    assert_eq!(method(CorrelationOptions::new(3, 2).volume_budget(bytes)), Volume);
    assert_eq!(method(CorrelationOptions::new(3, 2).volume_budget(bytes - 1)), OnDemand);

    let large = Generator::new(3).noise((1, 1, 270, 480));
    assert_eq!(device().correlation_pyramid(&large, &large, CorrelationOptions::new(4, 4)).unwrap().method(), OnDemand);
}

#[test]
fn a_pyramid_may_be_larger_than_a_binding() {
    // WebGPU's default limit, whatever the adapter offers.
    const BINDING: usize = 128 << 20;
    let device = open(DeviceOptions::new().max_buffer_bytes(BINDING));
    let Inputs { fmap1, fmap2, coords } = Inputs::new(4, [1, 4, 55, 128], [55, 128]);
    let options = CorrelationOptions::new(4, 4).method(Volume);
    let pyramid = device.correlation_pyramid(&fmap1, &fmap2, options.clone()).unwrap();
    assert!(4 * pyramid.volumes().unwrap()[0].shape().iter().product::<usize>() > BINDING);
    let wanted = cpu::correlation(&fmap1, &fmap2, &coords, options).unwrap();
    assert_close(&device.pyramid_lookup(&pyramid, &coords).unwrap(), &wanted);

    let before = device.memory_use().in_use;
    let twice = device.record().pyramid_append(&pyramid, &pyramid).unwrap();
    assert_eq!((twice.len(), device.memory_use().in_use), (2, before), "appending copies nothing");
}

#[test]
fn bad_edits_are_refused_by_name() {
    fn assert_names<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
        let error = result.unwrap_err();
        assert!(error.to_string().contains(words), "{error:?} should say {words:?}");
    }
    let Inputs { fmap1, fmap2, coords } = Inputs::new(5, [2, 3, 4, 5], [6, 7]);
    let build = |levels| device().correlation_pyramid(&fmap1, &fmap2, CorrelationOptions::new(3, levels)).unwrap();
    let (pyramid, mut recording) = (build(2), device().record());
    assert_names(recording.pyramid_append(&pyramid, &build(1)), "levels: 1");
    assert_names(recording.pyramid_select(&pyramid, &[0, 2]), "edges[1] is 2, but there are 2 edges");
    assert_names(recording.pyramid_pair(&pyramid, &[0], &[2]), "jj[0] is 2");
    assert_names(
        device().pyramid_lookup(&pyramid, &coords.slice(s![..1, .., .., ..])),
        "coords must have the shape [2,",
    );
    assert_names(cramped().pyramid_lookup(&pyramid, &coords), "pyramid is on another device");
    let unfinished = recording.pyramid_select(&pyramid, &[1, 0]).unwrap();
    assert_names(device().pyramid_lookup(&unfinished, &coords), "pyramid comes from another recording");
}
