from in_torch.conftest import seeded_torch_on_one_thread

__all__ = ["seeded_torch_on_one_thread"]
