//! Passing `f32` tensors between burn and anyops on one wgpu device.

use anyops::interop::wgpu30::{self, Host, MemoryOrder};
use burn_cubecl::Cube;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::{DType, Device, Tensor};
use cubecl_wgpu::{AutoCompiler, WgpuResource, WgpuServer};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Bridge {
    pub burn: Device,
    pub ops: anyops::Device,
}

/// A tensor over burn's memory. Keep it until the recordings that read it have finished.
pub struct Borrowed {
    pub tensor: anyops::Tensor<f32>,
    _held: Held,
}

/// A tensor's place in one of burn's buffers. While this lives, burn neither moves it, lends it again, nor overwrites it.
struct Held {
    place: WgpuResource,
    _claims: Box<dyn std::any::Any>,
}

impl Held {
    fn new<const D: usize>(tensor: Tensor<D>) -> Result<Self> {
        if tensor.dtype() != DType::F32 {
            return Err(format!("the tensor must be F32, but is {:?}", tensor.dtype()).into());
        }
        let tensor = tensor.try_into_primitive::<Cube>().map_err(|error| format!("{error:?}"))?;
        let tensor: CubeTensor = into_contiguous(tensor);
        let claim = tensor.client.get_resource::<WgpuServer<AutoCompiler>>(tensor.handle.clone())?;
        // burn holds work back to submit it in batches. What writes this memory must be in the queue before ours.
        tensor.client.flush()?;
        Ok(Self { place: claim.resource().clone(), _claims: Box::new((claim, tensor)) })
    }
}

impl Bridge {
    /// burn opens the device, and lends it.
    pub fn open() -> Result<Self> {
        let (burn, setup) = Device::wgpu_options().init_with_setup()?;
        Ok(Self { burn, ops: Host::new(&setup.adapter, &setup.device, &setup.queue).lend()? })
    }

    /// A contiguous tensor is not copied at all.
    pub fn borrow<const D: usize>(&self, tensor: &Tensor<D>) -> Result<Borrowed> {
        let held = Held::new(tensor.clone())?;
        let WgpuResource { buffer, offset, size, .. } = &held.place;
        let slice = buffer.slice(*offset..offset + size);
        Ok(Borrowed { tensor: wgpu30::wrap(&self.ops, slice, &tensor.dims(), MemoryOrder::RowMajor)?, _held: held })
    }

    /// Copies an output of a finished recording into burn's memory, on the device. It does not wait.
    pub fn hand_back<const D: usize>(&self, output: &anyops::Tensor<f32>) -> Result<Tensor<D>> {
        let (shape, memory) = (<[usize; D]>::try_from(&output.shape()[..])?, wgpu30::memory(output));
        if memory.order != MemoryOrder::RowMajor || memory.capacity[1..] != shape[1..] {
            return Err("the output's rows must lie one after another".into());
        }
        // With one axis, burn pads no rows.
        let elements: usize = shape.iter().product();
        let flat = Tensor::<1>::empty([elements], (&self.burn, DType::F32));
        let (held, end) = (Held::new(flat.clone())?, (elements * size_of::<f32>()) as u64);
        let (gpu, queue) = wgpu30::device_and_queue(&self.ops);
        let mut encoder = gpu.create_command_encoder(&Default::default());
        // Where the device counted the rows, the memory goes on past the last one.
        for part in memory.parts.iter().filter(|part| part.bytes.start < end) {
            let (to, bytes) = (held.place.offset + part.bytes.start, part.bytes.end.min(end) - part.bytes.start);
            encoder.copy_buffer_to_buffer(&part.buffer, part.offset, &held.place.buffer, to, bytes);
        }
        queue.submit([encoder.finish()]);
        Ok(flat.reshape(shape))
    }
}
