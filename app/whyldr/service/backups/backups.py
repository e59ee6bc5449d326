from whyldr.service.backups.reset import reset_store as reset

__all__ = ["reset"]
