use std::fmt;
use std::str::FromStr;
#[cfg(feature = "wgpu")]
use std::sync::{Mutex, PoisonError};

use burn::tensor::Device;

use crate::{Error, Result};

/// A Burn backend that can be opened by name. Each needs the feature of that name.
///
/// A model runs on any other Burn [`Device`] too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The CPU, through `ndarray`. Burn has deprecated it in favour of flex.
    NdArray,
    /// The CPU.
    Flex,
    /// A GPU, or failing that a software driver, through Vulkan, Metal or DirectX.
    Wgpu,
}

/// A device that has started, and what is behind it.
#[derive(Clone, Debug)]
pub struct Adapter {
    device: Device,
    name: String,
    is_gpu: bool,
}

impl Backend {
    /// Every backend, whether or not this build has it.
    pub const ALL: &[Self] = &[Self::NdArray, Self::Flex, Self::Wgpu];

    /// Its name, which is also its feature's.
    pub fn name(self) -> &'static str {
        match self {
            Self::NdArray => "ndarray",
            Self::Flex => "flex",
            Self::Wgpu => "wgpu",
        }
    }

    /// Starts the backend's default device, or returns it if it has started already.
    ///
    /// With no adapter this is an error, where Burn's own constructor panics at the first tensor.
    pub fn open(self) -> Result<Adapter> {
        match self {
            #[cfg(feature = "ndarray")]
            #[allow(deprecated, reason = "supported for as long as Burn has it")]
            Self::NdArray => Ok(Adapter { device: Device::ndarray(), name: "CPU".into(), is_gpu: false }),
            #[cfg(feature = "flex")]
            Self::Flex => Ok(Adapter { device: Device::flex(), name: "CPU".into(), is_gpu: false }),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => open_wgpu(),
            #[allow(unreachable_patterns, reason = "reached only when a feature is off")]
            backend => Err(Error::NotBuilt { backend }),
        }
    }
}

/// The wgpu adapter, once it is open, and wgpu's own device if this crate started it. Burn can start a device only
/// once, and a second try builds and drops a whole wgpu device to find that out.
#[cfg(feature = "wgpu")]
static OPENED: Mutex<Option<(Adapter, Option<wgpu::Device>)>> = Mutex::new(None);

/// wgpu's own device behind `device`, which alone can report that memory ran out.
#[cfg(feature = "wgpu")]
pub(crate) fn wgpu_device(device: &Device) -> Option<wgpu::Device> {
    let opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    opened.as_ref().filter(|(adapter, _)| adapter.device == *device)?.1.clone()
}

#[cfg(feature = "wgpu")]
fn open_wgpu() -> Result<Adapter> {
    use burn::tensor::DeviceKind;
    use burn::tensor::wgpu::WgpuInitError;

    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((adapter, _)) = &*opened {
        return Ok(adapter.clone());
    }
    let (device, wgpu_device) = match Device::wgpu_options().init_with_setup() {
        Ok((device, setup)) => (device, Some(setup.device)),
        // The program has used the device by itself.
        Err(WgpuInitError::Registration { .. }) => (Device::wgpu(DeviceKind::DefaultDevice), None),
        Err(error @ WgpuInitError::InvalidConfiguration { .. }) => return Err(Error::device(error)),
        Err(error) => return Err(Error::NoAdapter { reason: error.to_string() }),
    };
    let identity = device.identity().ok_or_else(|| Error::device("the adapter has no identity"))?;
    let is_gpu = identity.physical.is_some();
    let name = if is_gpu { identity.name } else { format!("{}, a software driver and no GPU", identity.name) };
    let adapter = Adapter { device, name, is_gpu };
    *opened = Some((adapter.clone(), wgpu_device));
    Ok(adapter)
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|backend| backend.name() == name);
        found.copied().ok_or_else(|| Error::UnknownBackend { name: name.into() })
    }
}

impl Adapter {
    /// The device, to build models and tensors on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether it is a graphics card, rather than the CPU or a driver that runs on the CPU.
    pub fn is_gpu(&self) -> bool {
        self.is_gpu
    }
}

/// The name that the driver gives, marked if the driver is software.
impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}
