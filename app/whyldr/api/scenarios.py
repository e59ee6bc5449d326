"""Admin routes for scenarios."""

from fastapi import APIRouter

router = APIRouter(prefix="/admin")
