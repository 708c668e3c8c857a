from ..memory import load_memory as load_memory
