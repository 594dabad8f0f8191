from pinn_agent.cli import main

main()
