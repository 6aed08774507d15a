"""ONNX Runtime's providers, devices and allocators. There is one of each: the CPU's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from ._errors import InvalidArgument

CPU_PROVIDER = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, dict[Any, Any]]]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise InvalidArgument(f'there is no device "{device_type}", only "cpu"')


def get_ort_device_type(device_type: str) -> int:
    require_cpu(device_type)
    return OrtDevice.cpu()


def warn_of_other_providers(providers: Providers | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or []:
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warnings.warn(f"{name} is not available; running on the CPU", stacklevel=3)


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtHardwareDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtDeviceVendorId(IntEnum):
    """As on the PCI bus."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


class OrtExecutionProviderDevicePolicy(IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class ArenaExtendStrategy(IntEnum):
    kNextPowerOfTwo = 0
    kSameAsRequested = 1


class OrtDevice:
    """Also takes the arguments of onnxruntime.capi's class: type, kind of memory and id."""

    def __init__(self, c_ort_device: Any = 0, *details: int) -> None:
        if not isinstance(c_ort_device, OrtDevice) and c_ort_device != self.cpu():
            raise InvalidArgument(f"there is no device of the type {c_ort_device}, only the CPU")

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        return OrtDevice(get_ort_device_type(ort_device_name))

    @staticmethod
    def cpu() -> int:
        return OrtMemoryInfoDeviceType.CPU

    @staticmethod
    def default_memory() -> int:
        return OrtDeviceMemoryType.DEFAULT

    def device_type(self) -> int:
        return self.cpu()

    def device_mem_type(self) -> int:
        return self.default_memory()

    def device_id(self) -> int:
        return 0

    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NONE

    def _get_c_device(self) -> "OrtDevice":
        return self


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_ARENA_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = OrtDeviceVendorId.NONE

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        memory_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> "OrtMemoryInfo":
        require_cpu(OrtMemoryInfoDeviceType(device_type).name)
        return OrtMemoryInfo(
            name, allocator_type, device_id, OrtMemType.DEFAULT, memory_type, vendor_id
        )


class OrtArenaCfg:
    """Accepted and ignored. The limit that works is SessionOptions.max_memory."""

    max_mem = 0
    arena_extend_strategy = -1
    initial_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = -1
    max_power_of_two_extend_bytes = -1

    def __init__(self, *settings: Any) -> None:
        """Takes a dict, or the first four settings in order."""
        names = [name for name in vars(OrtArenaCfg) if not name.startswith("_")]
        given = settings[0] if len(settings) == 1 else dict(zip(names[:4], settings, strict=True))
        for name, value in given.items():
            if name not in names:
                raise InvalidArgument(f'an arena has no setting "{name}"')
            setattr(self, name, value)


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """Has no effect: each session manages its own memory."""


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None
) -> None:
    """Has no effect: each session manages its own memory."""


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    device_id: int = 0
    vendor: str = ""
    vendor_id: int = OrtDeviceVendorId.NONE
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str = CPU_PROVIDER
    ep_vendor: str = "onnxrun"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo:
        return OrtMemoryInfo(device_mem_type=memory_type)


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]


def get_hardware_devices() -> list[OrtHardwareDevice]:
    return [OrtHardwareDevice()]
