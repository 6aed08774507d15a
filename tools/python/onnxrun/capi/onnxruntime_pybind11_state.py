from onnxrun import *  # noqa: F403
from onnxrun._devices import ArenaExtendStrategy, get_hardware_devices  # noqa: F401
from onnxrun._errors import *  # noqa: F403
from onnxrun._options import get_default_session_options  # noqa: F401
from onnxrun._value import OrtValueVector  # noqa: F401
