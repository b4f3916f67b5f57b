from langchain_composio_skills.cli import main

main(prog_name="composio-skills")
