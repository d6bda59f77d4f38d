"""Experience replay: whole trajectories, and the guidance that they give for a new task."""

from hardwon.experiences.experiences import Experiences
from hardwon.experiences.records import Application, Experience, Guidance, Step

__all__ = ["Application", "Experience", "Experiences", "Guidance", "Step"]
