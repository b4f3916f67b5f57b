"""The whole protocol inside your own agent: `create_agent(model, tools, middleware=[SkillMiddleware(...)])`.

It needs `langchain`, which the rest of the package does not.
"""

from langchain_composio_skills.middleware.skill_middleware import SkillMiddleware

__all__ = ["SkillMiddleware"]
