/* One small DLL in the place of one of CUDA's.
 *
 *   -DEXPORT=name   the function that it exports, which returns 0
 *   -DIMPORT=name   a function of another DLL, without which this one does not load
 */
#ifdef IMPORT
__declspec(dllimport) int IMPORT(void);
#endif

__declspec(dllexport) int EXPORT(void) {
#ifdef IMPORT
    IMPORT();
#endif
    return 0;
}
