"""A small plugin kernel: services, fibers, effects and events. It knows nothing of agents."""

from .context import Context, Service, kernel
from .effects import Effect, Scope
from .events import Bail, Emit, Next, Parallel, Serial, Waterfall
from .fiber import Fiber, State
from .plugin import KernelError, Key, Plugin, plugin
from .registry import REGISTRY_CHANGED, Registry
from .shapes import AtLeast, Config, Positive, ShapeError
from .tasks import task_group

__all__ = [
    "REGISTRY_CHANGED", "AtLeast", "Bail", "Config", "Context", "Effect", "Emit", "Fiber", "KernelError", "Key", "Next",
    "Parallel", "Plugin", "Positive", "Registry", "Scope", "Serial", "Service", "ShapeError", "State", "Waterfall",
    "kernel", "plugin", "task_group",
]  # fmt: skip
