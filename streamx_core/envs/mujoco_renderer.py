"""Draws a MuJoCo model without OpenGL: every geom as a capsule, in a side or top view."""

from typing import Any

import mujoco
import numpy as np

from streamx_core.compiled.struct import Doubles
from streamx_core.protocol.run_info import Picture, Stroke

_FLOOR_MARK_SPACING = 0.5


class CapsuleRenderer:
    def __init__(self, model: Any) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._data)
        shapes, joints = mujoco.mjtGeom, mujoco.mjtJoint
        self._geoms = np.flatnonzero(
            (model.geom_type != shapes.mjGEOM_PLANE) & (model.geom_type != shapes.mjGEOM_HFIELD)
        )
        self._bodies = model.geom_bodyid[self._geoms]
        self._radii, self._half_lengths = model.geom_size[self._geoms, :2].T

        # A body whose first hinge is vertical, like Swimmer's or Reacher's, moves in the horizontal plane.
        hinges = np.flatnonzero(model.jnt_type == joints.mjJNT_HINGE)
        is_free = (model.jnt_type == joints.mjJNT_FREE).any()
        # So does one that only slides, and never upwards.
        is_vertical = np.abs(self._data.xaxis[:, 2]) > 0.99
        self._is_top_view = not is_free and bool(is_vertical[hinges[0]] if len(hinges) else not is_vertical.any())
        self._axes = [0, 1] if self._is_top_view else [0, 2]

        endpoints = self._get_endpoints()
        self._half_width = 0.6 * float(np.ptp(endpoints, axis=(0, 1)).max()) + 2 * float(self._radii.max())
        # A body with static geoms or without translation stays in one area, so the view is fixed.
        is_fixed = (self._bodies == 0).any() or not (is_free or (model.jnt_type == joints.mjJNT_SLIDE).any())
        self._fixed_center = (endpoints.min(axis=(0, 1)) + endpoints.max(axis=(0, 1))) / 2 if is_fixed else None

    def render(self, positions: Doubles) -> Picture:
        self._data.qpos[:] = positions
        mujoco.mj_kinematics(self._model, self._data)
        endpoints, half_width = self._get_endpoints(), self._half_width
        x, y = endpoints.mean(axis=(0, 1)) if self._fixed_center is None else self._fixed_center
        strokes = []
        if self._fixed_center is None:
            # Marks on the floor show the motion of a body that the view follows.
            floor = y - 0.85 * half_width if self._is_top_view else -0.02
            y = y if self._is_top_view else max(y, 0.9 * half_width)
            first_mark = (x - 3 * half_width) // _FLOOR_MARK_SPACING * _FLOOR_MARK_SPACING
            for mark in first_mark + np.arange(0, 6 * half_width, _FLOOR_MARK_SPACING):
                dash = [(mark, floor), (mark + 0.7 * _FLOOR_MARK_SPACING, floor)]
                strokes.append(Stroke(points=dash, width=0.04, role="ground"))
        for points, radius, body in zip(endpoints.round(3).tolist(), self._radii, self._bodies, strict=True):
            strokes.append(Stroke(points=points, width=2 * radius, role=("ground", "body", "limb")[min(body, 2)]))
        if self._fixed_center is not None:
            # A fixed view widens when the body would leave it.
            half_width = max(
                half_width, float((np.abs(endpoints - self._fixed_center) + self._radii[:, None, None]).max())
            )
        return Picture(view=(x - half_width, y - half_width, x + half_width, y + half_width), strokes=strokes)

    def _get_endpoints(self) -> Doubles:
        """Return the projected capsule endpoints, with shape (geoms, 2 endpoints, 2 coordinates)."""
        centers = self._data.geom_xpos[self._geoms][:, self._axes]
        half_axes = self._data.geom_xmat[self._geoms].reshape(-1, 3, 3)[:, self._axes, 2] * self._half_lengths[:, None]
        return np.stack([centers - half_axes, centers + half_axes], axis=1)
