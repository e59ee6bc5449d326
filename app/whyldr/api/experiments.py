"""Admin routes for experiments."""

from fastapi import APIRouter

router = APIRouter(prefix="/admin")
