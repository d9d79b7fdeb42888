//! Tensors, recordings and devices, whatever the op.

use anyops::ndarray::{Array2, Array4, arr0, array, s};
use anyops::{ConvKind, Device, DeviceOptions, ErrorKind, PairsOptions, Recording, Tensor, cpu, f16};
use anyops_synthetic::Generator;

use crate::common::{assert_close, assert_same, both_devices, cramped, device, open};

#[test]
fn arrays_of_any_strides_and_size_come_back_unchanged() {
    let whole = Generator::new(0).noise((3, 5, 301, 257));
    for device in both_devices() {
        for view in [whole.view(), whole.slice(s![..;-1, 1.., ..;7, ..3]), whole.t(), whole.slice(s![..0, .., .., ..])]
        {
            assert_same(&device.upload(&view).unwrap().download().unwrap(), &view.into_dyn());
            // Odd counts of f16 end in half a word.
            let halves = view.mapv(f16::from_f32);
            assert_same(&device.upload_channels_last(&halves).unwrap().download().unwrap(), &halves.into_dyn());
        }
    }
    assert_eq!(device().upload(&arr0(7)).unwrap().download().unwrap(), arr0(7).into_dyn());
}

#[test]
fn an_array_of_several_transfers_comes_back_unchanged() {
    let large = Array2::from_shape_fn((2001, 1501), |(row, column)| (row * 1501 + column) as i32);
    let halves = large.mapv(|value| f16::from_bits((value % 31_001) as u16));
    for (view, halves) in [(large.view(), halves.view()), (large.t(), halves.slice(s![..;-1, ..;2]))] {
        let tensor = device().upload(&view).unwrap();
        assert!(tensor.download().unwrap() == view.into_dyn());
        assert!(pollster::block_on(tensor.download_async()).unwrap() == view.into_dyn());
        assert!(device().upload(&halves).unwrap().download().unwrap() == halves.into_dyn());
    }
}

#[test]
fn ops_chain_in_one_recording_and_across_recordings() {
    let mut generator = Generator::new(1);
    let (features, rois) = (generator.noise((2, 20, 9, 9)), generator.rois(2, 2, [9.0, 9.0], 3.0..9.0));
    let wanted = (0..4).fold(features.clone(), |maps, _| cpu::roi_align(&maps, &rois, [7, 7]).unwrap());
    let (mut maps, rois) = (device().upload(&features).unwrap(), device().upload(&rois).unwrap());
    for steps in [3, 1] {
        let mut recording = device().record();
        maps = (0..steps).fold(maps, |maps, _| recording.roi_align(&maps, &rois, [7, 7]).unwrap());
        recording.finish().unwrap();
    }
    assert_close(&maps.download().unwrap(), &wanted.into_dyn());
}

#[test]
fn a_recording_may_hold_no_ops_or_very_many() {
    device().record().finish().unwrap();
    let boxes = device().upload(&array![[0.0, 0.0, 2.0, 2.0], [0.0, 0.0, 2.0, 1.0]]).unwrap();
    let mut recording = device().record();
    let kept: Vec<_> =
        (0..100).map(|step| recording.nms(&boxes, None, None, step as f32 / 100.0).unwrap().keep).collect();
    recording.finish().unwrap();
    assert_eq!(kept.iter().map(|keep| keep.shape()[0]).collect::<Vec<_>>(), [[1; 50], [2; 50]].concat());
}

#[test]
fn an_output_has_values_only_after_its_recording_succeeds() {
    let features = device().upload(&Array4::<f32>::ones((1, 1, 4, 4))).unwrap();
    let [good, bad] = [0.0, 1.0].map(|image| device().upload(&array![[image, 0.0, 0.0, 2.0, 2.0]]).unwrap());
    let assert_unusable = |output: &Tensor<f32>| {
        assert!(output.download().unwrap_err().to_string().contains("has not finished, or failed"));
        let error = device().record().roi_align(output, &good, [1, 1]).unwrap_err();
        assert!(error.to_string().contains("features comes from another recording"), "{error}");
    };
    let mut recording = device().record();
    let output = recording.roi_align(&features, &good, [7, 7]).unwrap();
    assert_unusable(&output);
    recording.roi_align(&features, &bad, [7, 7]).unwrap();
    assert_eq!(recording.finish().unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_unusable(&output);
}

#[test]
fn tensors_that_an_op_cannot_read_are_refused() {
    let message = |error: anyops::Error| error.to_string();
    let boxes = device().upload(&Array2::<f32>::zeros((2, 4))).unwrap();
    assert!(
        message(cramped().record().nms(&boxes, None, None, 0.5).unwrap_err()).contains("boxes is on another device")
    );

    let mut recording = device().record();
    let keep = recording.nms(&boxes, None, None, 0.5).unwrap().keep;
    assert!(
        message(recording.nms(&boxes, None, Some(&keep), 0.5).unwrap_err())
            .contains("length of groups must be that of boxes")
    );
    let coords = device().upload_channels_last(&Array4::<f32>::zeros((1, 2, 3, 3))).unwrap();
    assert!(
        message(recording.correlation_lookup::<f32>(&[], &coords, 1).unwrap_err()).contains("coords must be row-major")
    );

    let too_many = cramped().nms(&Array2::zeros((70_000, 4)), None, None, 0.5).unwrap_err();
    assert_eq!(too_many.kind(), ErrorKind::TooLarge);
    assert!(message(too_many).contains("boxes"));
    let absurd = device().upload(&arr0(0).broadcast((1 << 24, 1 << 24)).unwrap()).unwrap_err();
    assert_eq!(absurd.kind(), ErrorKind::TooLarge);
    assert!(message(Device::open(DeviceOptions::new().max_buffer_bytes(8)).unwrap_err()).contains("max_buffer_bytes"));
}

#[test]
fn async_calls_give_the_same_results_and_may_change_threads() {
    fn run_elsewhere<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
        std::thread::spawn(|| pollster::block_on(future)).join().unwrap()
    }
    let (boxes, scores) = Generator::new(2).detections(500);
    let mut recording: Recording = device().record();
    let (on_device, ranks) = (device().upload(&boxes).unwrap(), device().upload(&scores).unwrap());
    let keep = recording.nms(&on_device, Some(&ranks), None, 0.5).unwrap().keep;
    run_elsewhere(recording.finish_async()).unwrap();
    let got = run_elsewhere(async move { keep.download_async().await }).unwrap();
    assert_eq!(got, cpu::nms(&boxes, Some(&scores), None, 0.5).unwrap().keep.into_dyn());
}

#[test]
fn threads_share_a_device_and_get_only_their_own_errors() {
    let device = open(DeviceOptions::new());
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let device = &device;
            scope.spawn(move || {
                let large = Generator::new(thread).noise(600_000);
                assert!(device.upload(&large).unwrap().download().unwrap() == large.into_dyn());
                for round in 0..10 {
                    let mut coords = Generator::new(thread * 10 + round).voxels(300, 1, &[30, 30]);
                    if (thread + round) % 3 == 0 {
                        coords[[thread as usize, 1]] = -1;
                    }
                    let kernel = || PairsOptions::new(ConvKind::Submanifold, [3, 3]);
                    assert!(
                        device.indice_pairs(&coords, 1, &[30, 30], kernel())
                            == cpu::indice_pairs(&coords, 1, &[30, 30], kernel())
                    );
                }
            });
        }
    });
}

#[test]
fn casts_and_reshapes_keep_every_value_across_buffers() {
    let values = Generator::new(5).noise((3, 7, 99, 301)) * 70_000.0;
    for device in both_devices() {
        let (mut recording, tensor) = (device.record(), device.upload(&values).unwrap());
        let halves = recording.cast::<f16>(&tensor).unwrap();
        let folded = recording.reshape(&halves, &[7, 43, 2079]).unwrap();
        let wide = recording.cast::<f32>(&folded).unwrap();
        let flat = recording.reshape(&tensor, &[values.len()]).unwrap();
        assert!(recording.reshape(&tensor, &[3, usize::MAX]).unwrap_err().to_string().contains("as many elements"));
        recording.finish().unwrap();
        let rounded = values.mapv(|value| f16::from_f32(value).to_f32());
        assert_same(&wide.download_as().unwrap(), &rounded.to_shape((7, 43, 2079)).unwrap());
        assert_same(&flat.download_as().unwrap(), &values.flatten());
        assert!(flat.download_as::<anyops::ndarray::Ix2>().unwrap_err().to_string().contains("2 axes"));
    }
}

#[test]
fn an_error_from_finish_names_its_call() {
    let (mut recording, source) = (device().record(), device().upload(&array![1.0_f32, 2.0]).unwrap());
    for row in [1, 2, 0] {
        recording.gather_rows(&source, &device().upload(&array![row]).unwrap()).unwrap();
    }
    let error = recording.finish().unwrap_err().to_string();
    assert!(error.ends_with("(in the recording's call 2 of gather_rows)"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn pending_awaits_share_their_threads_and_do_not_compile_on_the_callers() {
    use std::task::{Context, Waker};
    if crate::common::ran_alone_in_a_process() {
        return;
    }
    let (boxes, _) = Generator::new(6).detections(500);
    let (device, mut context) = (device(), Context::from_waker(Waker::noop()));
    let boxes = device.upload(&boxes).unwrap();
    let record = || {
        let mut recording = device.record();
        recording.box_iou(&boxes, &boxes, anyops::IouOptions::new()).unwrap();
        recording
    };
    let first = record();
    assert!(std::pin::pin!(first.compile_async()).poll(&mut context).is_pending());
    first.compile().unwrap();
    assert!(std::pin::pin!(record().compile_async()).poll(&mut context).is_ready());

    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let before = threads();
    let mut pending: Vec<_> = (0..40).map(|_| Box::pin(record().finish_async())).collect();
    pending.retain_mut(|finish| finish.as_mut().poll(&mut context).is_pending());
    assert!(threads() <= before + 1, "{before} threads became {}", threads());
    pending.into_iter().for_each(|finish| pollster::block_on(finish).unwrap());
}
