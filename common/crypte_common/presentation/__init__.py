"""An answer as it is shown. Plots, files, the command line and the console only draw this."""
